package gate

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// WaitQueue bounds the requests that wait at all of a node's gates.
type WaitQueue struct {
	perGate, total int

	mu             sync.Mutex // guards ofApp, and changes to the two totals; it is taken after a gate's
	ofApp          counts[name.App]
	seated, visits atomic.Int64
}

// NewWaitQueue returns a lobby with total seats, of which one gate may fill perGate.
func NewWaitQueue(perGate, total int) *WaitQueue {
	return &WaitQueue{perGate: perGate, total: total, ofApp: make(counts[name.App])}
}

// Seated returns how many requests are waiting.
func (l *WaitQueue) Seated() int { return int(l.seated.Load()) }

// Visits returns how many of them are visits.
func (l *WaitQueue) Visits() int { return int(l.visits.Load()) }

// seat takes a seat for a gate that has queued waiters already, unless it or its app has its share.
func (l *WaitQueue) seat(queued int, want Want) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if queued >= l.perGate || !hasRoom(queued, l.ofApp[want.App], l.Seated(), l.total) {
		return false
	}
	l.ofApp[want.App]++
	l.seated.Add(1)
	if want.Visit {
		l.visits.Add(1)
	}
	return true
}

func (l *WaitQueue) vacate(want Want) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ofApp.decrement(want.App)
	l.seated.Add(-1)
	if want.Visit {
		l.visits.Add(-1)
	}
}

// Reason says why a request was turned away, in the words of the
// Torpor-Reason header.
type Reason string

// The reasons.
const (
	Down        Reason = "down"
	HandedOver  Reason = "handed-over" // ask the node's new process; no visitor sees it
	Overloaded  Reason = "overloaded"
	Stopped     Reason = "stopped"
	WakeFailed  Reason = "wake-failed"
	WakeOff     Reason = "wake-off"
	WakeTimeout Reason = "wake-timeout"
)

// Refusal is the error of a request that was turned away.
type Refusal struct {
	Reason  Reason
	RetryAt time.Time // zero if unknown
}

func (r *Refusal) Error() string { return "request refused: " + string(r.Reason) }

// IsHandedOver reports whether err is a refusal for that reason.
func IsHandedOver(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Reason == HandedOver
}
