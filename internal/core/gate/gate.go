// Package gate is an instance's admission point. It counts the requests in
// flight, queues those that wait, and keeps the time of the last visit, all
// under one lock, so that idleness is an exact fact and not a guess.
package gate

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Gate admits requests to a target of type T. A new gate holds them.
type Gate[T comparable] struct {
	waitQueue *WaitQueue
	notify    func()

	mu        sync.Mutex // guards the rest, and the lanes and passes that it made
	open      bool
	lane      *lane[T]      // of the latest target; never nil
	former    []*lane[T]    // of earlier targets, while they have requests in flight
	refusal   error         // if not nil, what a closed gate answers instead of holding
	patience  time.Duration // if not zero, it replaces that of each waiter that has any
	queue     list.List     // of *waiter[T], oldest first
	pace      pace[T]
	lastVisit time.Time
}

// lane is the traffic to one target. Requests that outlive their target, such
// as a slow download from a buffer, do not count against its successor.
type lane[T comparable] struct {
	target   T
	inFlight int
	ignored  int // streams that are open, but do not count as in flight
	streams  map[*Pass[T]]func()
	used     bool // whether it has ever had a request
	ending   bool // whether streams are ended as soon as they begin
	watched  bool // whether to notify when the last request leaves
}

// New returns a gate whose waiters sit in lobby. It calls notify, holding no
// lock, when a request begins to wait at a closed gate, and when the last
// request to a target leaves after some were reported in flight.
func New[T comparable](waitQueue *WaitQueue, notify func()) *Gate[T] {
	return &Gate[T]{waitQueue: waitQueue, notify: notify, lane: new(lane[T])}
}

// Enter admits a request if it need not wait, and returns nil otherwise. Only
// a visit, as opposed to a tick or an ignored request, moves the idle clock.
func (g *Gate[T]) Enter(visit bool) *Pass[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.open || visit && g.queue.Len() > 0 {
		return nil
	}
	return g.admit(visit)
}

// Want describes a request that may have to wait.
type Want struct {
	App                  name.App // whose share of the lobby it takes; those that name none have one share between them
	Visit                bool
	Timeout              time.Duration // how long it may wait; zero for ever
	Cause, Detail, Agent string        // for whoever observes the gate
}

// Visitor describes a request that may wake an instance.
type Visitor struct{ Request, Agent string }

// Wait admits a request once the gate is open and those before it are through.
// It returns a [*Refusal] if the gate or the lobby turns it away or its
// patience runs out, and the context's cause if that ends first.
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
	InFlight     int  // to the latest target
	Lingering    int  // in flight to earlier targets, and streams that are ignored
	Admitted     bool // whether the latest target has ever had a request
	Waiting      int
	LastVisit    time.Time // when the last visit ended; zero if none has
	WaitingSince time.Time // when the oldest waiter came
	WaitingFor   Want      // what the oldest waiter asked for
}

// Observe reports the traffic. If any is in flight, the gate will notify once
// when none is, so the caller need not poll.
func (g *Gate[T]) Observe() Traffic {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := Traffic{InFlight: g.lane.watch(), Admitted: g.lane.used, Lingering: g.lane.ignored, Waiting: g.queue.Len(), LastVisit: g.lastVisit}
	for _, l := range g.former {
		t.Lingering += l.watch() + l.ignored
	}
	if w := g.oldest(); w != nil {
		t.WaitingSince, t.WaitingFor = w.since, w.want
	}
	return t
}

// Busy reports whether requests to a target are in flight. If so, the gate will
// notify once when none is.
func (g *Gate[T]) Busy(target T) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.laneTo(target)
	return l != nil && l.watch()+l.ignored > 0
}

// Count returns how many requests a target has, ignored streams included.
func (g *Gate[T]) Count(target T) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l := g.laneTo(target); l != nil {
		return l.inFlight + l.ignored
	}
	return 0
}

// Carry counts a visit to a target that another process let through, whether or not the gate is open.
func (g *Gate[T]) Carry(target T) *Pass[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.laneTo(target)
	if l == nil {
		l = &lane[T]{target: target}
		g.former = append(g.former, l)
	}
	l.inFlight++
	return &Pass[T]{gate: g, lane: l, visit: true}
}

// Aim makes a closed gate count a target's requests as its latest's, as if it had been open to it.
func (g *Gate[T]) Aim(target T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.aim(target)
}

// aim needs g.mu held.
func (g *Gate[T]) aim(target T) {
	if next := cmp.Or(g.laneTo(target), &lane[T]{target: target}); next != g.lane {
		g.former = slices.DeleteFunc(append(g.former, g.lane), func(l *lane[T]) bool { return l == next || l.inFlight+l.ignored == 0 })
		g.lane = next
	}
}

// watch returns how many requests are in flight, and asks to hear when none is.
func (l *lane[T]) watch() int {
	l.watched = l.inFlight+l.ignored > 0
	return l.inFlight
}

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

// Open admits requests to target, beginning with those that wait. Requests in
// flight to another target go on.
func (g *Gate[T]) Open(target T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.aim(target)
	g.open = true
	g.refusal = nil
	g.patience = 0
	g.lane.ending = false
	g.pace.left = g.queue.Len()
	g.letThrough()
}

// Close makes new requests wait. Unless patience is zero, it is how long each
// may wait, those that are waiting already included.
func (g *Gate[T]) Close(patience time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open = false
	g.refusal = nil
	g.patience = patience
	for w := range g.impatient {
		if patience > 0 {
			w.expiry.Reset(time.Until(w.since.Add(patience)))
		}
	}
}

// Extend gives each waiter its patience afresh, unless it has had that once already.
func (g *Gate[T]) Extend() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for w := range g.impatient {
		if !w.extended {
			w.extended = true
			w.expiry.Reset(w.want.Timeout)
		}
	}
}

// CloseIfIdle is Hold, provided that nothing is in flight or waiting and that
// no visit has ended since lastVisit was observed. Admission takes the same
// lock, so no request can enter between the check and the close.
func (g *Gate[T]) CloseIfIdle(lastVisit time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lane.inFlight > 0 || g.queue.Len() > 0 || !g.lastVisit.Equal(lastVisit) {
		return false
	}
	g.open, g.refusal = false, nil
	return true
}

// Refuse closes the gate and answers every waiter, and every request until the
// next Open or Hold, with r.
func (g *Gate[T]) Refuse(r *Refusal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open, g.refusal = false, r
	for w := g.oldest(); w != nil; w = g.oldest() {
		g.answer(w, nil, r)
	}
}

// EndStreams ends the requests to a target that would never drain, and those
// that turn out to be such before it is opened to again. See [Pass.Stream].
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
