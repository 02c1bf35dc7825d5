// Package gate is the point at which requests enter an instance. A [Gate] counts the requests in
// flight, queues the requests that wait, and keeps the time of the last visit. One lock guards all
// three, so [Gate.CloseIfIdle] can close the gate with no request slipping in.
//
// A gate decides nothing: package lifecycle tells it to open, close or refuse.
// A request for a sleeping instance goes like this:
//
//   - [Gate.Enter] returns nil, because the gate is closed.
//   - [Gate.Wait] queues the request, if the node's [WaitQueue] has room, and notifies the gate's owner.
//   - The owner sees the request in [Gate.Observe], starts a server, and calls
//     [Gate.Open], or [Gate.Refuse] if the start fails.
//   - Wait returns a [Pass]. The request is in flight until [Pass.Leave].
//
// Read gate.go first. queue.go admits the waiting requests in order, and
// shares.go keeps one app from using up the node's limits.
package gate

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Gate admits requests to a target of type T, such as a launch. A new gate is closed, so requests wait.
type Gate[T comparable] struct {
	waitQueue   *WaitQueue
	notify      func()
	made        time.Time
	lastRenewal atomic.Int64 // the time from made to the latest recorded renewal

	mu        sync.Mutex // guards the fields below, and the gate's lanes and passes
	open      bool
	lane      *lane[T]      // traffic to the latest target; never nil
	former    []*lane[T]    // traffic to earlier targets, while they have requests in flight
	refusal   error         // if not nil, a closed gate returns this instead of queueing
	timeout   time.Duration // if not zero, replaces the timeout of each waiter that has one
	queue     list.List     // of *waiter[T], oldest first
	pace      pace[T]
	lastVisit time.Time
	renewals  []Renewal
	lastOther time.Time
}

// lane is the traffic to one target. Each target has a separate lane so that a request which outlives its
// target, such as a slow download from a buffer, does not count against the next target.
type lane[T comparable] struct {
	target   T
	inFlight int
	// ignored and kept count the streams that are open, but do not count as in flight. See [StreamRule].
	ignored, kept int
	streams       map[*Pass[T]]func()
	used          bool // the lane has had a request
	ending        bool // streams are ended as soon as they begin
	watched       bool // notify when the last request leaves
}

// New returns a closed gate whose waiting requests count against waitQueue. The gate calls notify, with no
// lock held, in three cases: when a request is the first to wait at a closed gate, or has another cause than
// the first; when the last request to a target leaves after [Gate.Observe] or [Gate.Busy] reported some in flight;
// and when a kept stream is used while the gate is closed.
func New[T comparable](waitQueue *WaitQueue, notify func()) *Gate[T] {
	g := &Gate[T]{waitQueue: waitQueue, notify: notify, made: time.Now(), lane: new(lane[T])}
	g.lastRenewal.Store(int64(-maxRenewalGap)) // So that the first visit is recorded.
	return g
}

// Enter admits a request if it need not wait, and returns nil otherwise. visit says whether the
// request restarts the idle window, which a tick or an ignored request does not.
func (g *Gate[T]) Enter(visit bool) *Pass[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.open || visit && g.queue.Len() > 0 {
		return nil
	}
	return g.admit(visit)
}

// IsOpen reports whether the gate admits requests.
func (g *Gate[T]) IsOpen() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.open
}

// Want describes a request that may have to wait.
type Want struct {
	App                  name.App // whose share of the wait queue to use; requests with no app have one share between them
	Visit                bool
	Timeout              time.Duration // how long the request may wait; zero for no limit
	Cause, Detail, Agent string        // reported by [Gate.Observe], to explain the wake
}

// Visitor describes a request that may wake an instance.
type Visitor struct{ Request, Agent string }

// Wait admits a request once the gate is open and the earlier waiters are through. It
// returns a [*Refusal] if the gate refuses, the wait queue is full or the timeout
// passes. If ctx ends first, Wait returns the context's cause.
func (g *Gate[T]) Wait(ctx context.Context, want Want) (*Pass[T], error) {
	w, first := g.join(want)
	if first {
		g.notify()
	}
	select {
	case <-w.done:
		return w.pass, w.err
	case <-ctx.Done():
		return g.abandon(w, context.Cause(ctx))
	}
}

// Traffic is what a gate saw at one moment.
type Traffic struct {
	InFlight     int  // requests to the latest target
	Lingering    int  // requests to earlier targets, and ignored streams
	Kept         int  // the latest target's kept streams
	Admitted     bool // the latest target has had a request
	Waiting      int
	LastVisit    time.Time // when the last visit ended; zero if none has
	LastOther    time.Time // likewise for any other request, such as a tick or an ignored request
	WaitingSince time.Time // when the oldest waiter came
	WaitingFor   Want      // what the oldest waiter asked for
}

// Open returns how many requests and streams are open, to any target.
func (t Traffic) Open() int { return t.InFlight + t.Lingering + t.Kept }

// Observe reports the traffic. If requests are in flight, the gate notifies
// once when they have all left, so the caller need not poll.
func (g *Gate[T]) Observe() Traffic {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := Traffic{InFlight: g.lane.watch(), Admitted: g.lane.used, Lingering: g.lane.ignored, Kept: g.lane.kept, Waiting: g.queue.Len(), LastVisit: g.lastVisit}
	t.LastOther = g.lastOther
	for _, l := range g.former {
		l.watch()
		t.Lingering += l.open()
	}
	if w := g.oldest(); w != nil {
		t.WaitingSince, t.WaitingFor = w.since, w.want
	}
	return t
}

// Busy reports whether requests to a target are in flight. If so, the gate
// notifies once when they have all left.
func (g *Gate[T]) Busy(target T) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.laneTo(target)
	if l == nil {
		return false
	}
	l.watch()
	return l.open() > 0
}

// Count returns how many requests a target has, streams of every kind included.
func (g *Gate[T]) Count(target T) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l := g.laneTo(target); l != nil {
		return l.open()
	}
	return 0
}

// Carry counts a visit that another node process admitted to a target. The gate need not be open.
func (g *Gate[T]) Carry(target T) *Pass[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.ensureLane(target)
	l.inFlight++
	return &Pass[T]{gate: g, lane: l, visit: true}
}

// CarryKept is like [Gate.Carry], for a [Kept] stream that is no visit.
func (g *Gate[T]) CarryKept(target T) *Pass[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.ensureLane(target)
	l.kept++
	return &Pass[T]{gate: g, lane: l, rule: Kept}
}

// ensureLane returns a target's lane, which it adds if need be. The caller holds g.mu.
func (g *Gate[T]) ensureLane(target T) *lane[T] {
	l := g.laneTo(target)
	if l == nil {
		l = &lane[T]{target: target}
		g.former = append(g.former, l)
	}
	return l
}

// Aim makes target the latest target of a closed gate, so that its requests count as in flight.
func (g *Gate[T]) Aim(target T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.setTarget(target)
}

// setTarget makes target the latest target. The caller holds g.mu.
func (g *Gate[T]) setTarget(target T) {
	if next := cmp.Or(g.laneTo(target), &lane[T]{target: target}); next != g.lane {
		g.former = slices.DeleteFunc(append(g.former, g.lane), func(l *lane[T]) bool { return l == next || l.open() == 0 })
		g.lane = next
	}
}

// watch returns how many requests are in flight, and arranges a notification for when they have all left.
func (l *lane[T]) watch() int {
	l.watched = l.open() > 0
	return l.inFlight
}

// open returns how many requests the lane has, whether or not they count as in flight.
func (l *lane[T]) open() int { return l.inFlight + l.ignored + l.kept }

// laneTo returns a target's lane, or nil. The caller holds g.mu.
func (g *Gate[T]) laneTo(target T) *lane[T] {
	if g.lane.target == target {
		return g.lane
	}
	if at := slices.IndexFunc(g.former, func(l *lane[T]) bool { return l.target == target }); at >= 0 {
		return g.former[at]
	}
	return nil
}

// Open admits requests to target, beginning with the waiting ones. Requests in
// flight to another target continue.
func (g *Gate[T]) Open(target T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.setTarget(target)
	g.open = true
	g.refusal = nil
	g.timeout = 0
	g.lane.ending = false
	g.pace.left = g.queue.Len()
	g.admitWaiters()
}

// Close makes new requests wait. A timeout other than zero replaces the timeout of every
// request that has one, including the requests that are waiting already.
func (g *Gate[T]) Close(timeout time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open = false
	g.refusal = nil
	g.timeout = timeout
	for w := range g.waitersWithTimeout {
		if timeout > 0 {
			w.expiry.Reset(time.Until(w.since.Add(timeout)))
		}
	}
}

// Extend restarts the timeout of each waiting request. A request gets at most one extension.
func (g *Gate[T]) Extend() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for w := range g.waitersWithTimeout {
		if !w.extended {
			w.extended = true
			w.expiry.Reset(w.want.Timeout)
		}
	}
}

// CloseIfIdle closes the gate, provided that no request is in flight or waiting, and
// that no visit has ended since lastVisit was observed. Admission takes the same lock,
// so no request can enter between the check and the close.
func (g *Gate[T]) CloseIfIdle(lastVisit time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lane.inFlight > 0 || g.queue.Len() > 0 || !g.lastVisit.Equal(lastVisit) {
		return false
	}
	g.open, g.refusal = false, nil
	return true
}

// Refuse closes the gate, and returns r to every waiting request. New requests
// get r too, until the next Open or Close.
func (g *Gate[T]) Refuse(r *Refusal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open, g.refusal = false, r
	for w := g.oldest(); w != nil; w = g.oldest() {
		g.answer(w, nil, r)
	}
}

// EndStreams ends a target's streams, which would never drain. Until the gate next opens to that
// target, a request that becomes a stream is ended too. See [Pass.Stream].
func (g *Gate[T]) EndStreams(target T) {
	var streams map[*Pass[T]]func()
	g.mu.Lock()
	if l := g.laneTo(target); l != nil {
		streams = l.streams
		l.streams = nil
		l.ending = true
	}
	g.mu.Unlock()
	for _, end := range streams {
		end()
	}
}
