package gate

import (
	"sync"
	"sync/atomic"

	"github.com/torpor-host/torpor/internal/core/name"
)

// WaitQueue limits how many requests may wait at all of a node's gates together. It
// only counts them: each gate keeps its own waiters in order.
type WaitQueue struct {
	perGate, total int

	mu              sync.Mutex // guards ofApp, and changes to the two totals; taken after a gate's lock
	ofApp           counts[name.App]
	waiting, visits atomic.Int64
}

// NewWaitQueue returns a queue for total requests, of which at most perGate may wait at one gate.
func NewWaitQueue(perGate, total int) *WaitQueue {
	return &WaitQueue{perGate: perGate, total: total, ofApp: make(counts[name.App])}
}

// Len returns how many requests are waiting.
func (q *WaitQueue) Len() int { return int(q.waiting.Load()) }

// Visits returns how many of the waiting requests are visits.
func (q *WaitQueue) Visits() int { return int(q.visits.Load()) }

// add counts one more waiter, at a gate that already has queued waiters. It
// reports false if the gate or its app has used up its share.
func (q *WaitQueue) add(queued int, want Want) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if queued >= q.perGate || !hasRoom(queued, q.ofApp[want.App], q.Len(), q.total) {
		return false
	}
	q.ofApp[want.App]++
	q.waiting.Add(1)
	if want.Visit {
		q.visits.Add(1)
	}
	return true
}

func (q *WaitQueue) remove(want Want) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ofApp.decrement(want.App)
	q.waiting.Add(-1)
	if want.Visit {
		q.visits.Add(-1)
	}
}
