// Package gate is an instance's admission point. It counts the requests in
// flight, queues those that wait, and keeps the time of the last visit, all
// under one lock, so that idleness is an exact fact and not a guess.
package gate

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// Gate admits requests to a target of type T. A new gate holds them.
type Gate[T comparable] struct {
	lobby  *Lobby
	notify func()

	mu        sync.Mutex // guards the rest, and the lanes and passes that it made
	open      bool
	lane      *lane[T]  // of the latest target; never nil
	refusal   error     // if not nil, what a closed gate answers instead of holding
	queue     list.List // of *waiter[T], oldest first
	pace      pace[T]
	lastVisit time.Time
	watched   bool // whether to notify when the last request leaves
}

// lane is the traffic to one target. Requests that outlive their target, such
// as a slow download from a buffer, do not count against its successor.
type lane[T comparable] struct {
	target   T
	inFlight int
	streams  map[*Pass[T]]func()
	ending   bool // whether streams are ended as soon as they begin
}

// New returns a gate whose waiters sit in lobby. It calls notify, holding no
// lock, when a request begins to wait at a closed gate, and when the last
// request leaves after [Gate.Observe] reported some in flight.
func New[T comparable](lobby *Lobby, notify func()) *Gate[T] {
	return &Gate[T]{lobby: lobby, notify: notify, lane: new(lane[T])}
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
	Visit         bool
	Cause, Detail string // for whoever observes the gate
}

// Wait admits a request once the gate is open and those before it are through.
// It returns a [*Refusal] if the gate or the lobby turns it away, and the
// context's cause if that ends first.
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
	InFlight     int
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
	g.watched = g.lane.inFlight > 0
	t := Traffic{InFlight: g.lane.inFlight, Waiting: g.queue.Len(), LastVisit: g.lastVisit}
	if w := g.oldest(); w != nil {
		t.WaitingSince, t.WaitingFor = w.since, w.want
	}
	return t
}

// Open admits requests to target, beginning with those that wait.
func (g *Gate[T]) Open(target T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lane.target != target {
		g.lane = &lane[T]{target: target}
	}
	g.open, g.refusal, g.lane.ending = true, nil, false
	g.pace.left = g.queue.Len()
	g.letThrough()
}

// Hold makes new requests wait.
func (g *Gate[T]) Hold() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open, g.refusal = false, nil
}

// HoldIfIdle is Hold, provided that nothing is in flight or waiting and that
// no visit has ended since lastVisit was observed. Admission takes the same
// lock, so no request can enter between the check and the close.
func (g *Gate[T]) HoldIfIdle(lastVisit time.Time) bool {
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

// EndStreams ends the requests that would never drain, and those that turn
// out to be such before the next Open. See [Pass.Stream].
func (g *Gate[T]) EndStreams() {
	g.mu.Lock()
	streams := g.lane.streams
	g.lane.streams, g.lane.ending = nil, true
	g.mu.Unlock()
	for _, end := range streams {
		end()
	}
}
