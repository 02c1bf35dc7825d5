package gate

import (
	"cmp"
	"container/list"
	"time"
)

// maxTurn is the longest that one admitted request may delay the next waiter.
const maxTurn = 10 * time.Millisecond

type waiter[T comparable] struct {
	since time.Time
	want  Want
	place *list.Element // nil once the waiter has been answered

	expiry   *time.Timer // nil if the waiter has no timeout
	extended bool

	done chan struct{} // closed once pass or err is set
	pass *Pass[T]
	err  error
}

// pace admits waiters one at a time, each after the previous one has been sent.
// The app therefore gets them in order, and not as a burst.
type pace[T comparable] struct {
	left  int      // how many of the waiters from before the gate opened remain
	turn  *Pass[T] // the request that the next waiter follows
	timer *time.Timer
}

// join answers a request at once, or queues it. first reports whether the gate's owner should be notified: the
// request is the only waiter, or has another cause than the oldest waiter, such as a visit behind a tick.
func (g *Gate[T]) join(want Want) (w *waiter[T], first bool) {
	w = &waiter[T]{since: time.Now(), want: want, done: make(chan struct{})}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.open && g.queue.Len() == 0:
		g.answer(w, g.admit(want.Visit), nil)
	case g.refusal != nil:
		g.answer(w, nil, g.refusal)
	case !g.waitQueue.add(g.queue.Len(), want):
		g.answer(w, nil, &Refusal{Reason: Overloaded})
	default:
		w.place = g.queue.PushBack(w)
		first = g.queue.Len() == 1 || g.oldest().want.Cause != want.Cause
		if want.Timeout != 0 {
			w.expiry = time.AfterFunc(cmp.Or(g.timeout, want.Timeout), func() { _, _ = g.abandon(w, &Refusal{Reason: WakeTimeout}) })
		}
	}
	return w, first
}

// abandon takes w out of the queue with the error cause, unless w has been answered already.
func (g *Gate[T]) abandon(w *waiter[T], cause error) (*Pass[T], error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w.place != nil {
		g.answer(w, nil, cause)
	}
	return w.pass, w.err
}

// follow admits the next waiter, if that waiter was waiting for p to be sent.
func (g *Gate[T]) follow(p *Pass[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pace.turn == p {
		g.admitWaiters()
	}
}

// The caller of each method below holds g.mu.

func (g *Gate[T]) oldest() *waiter[T] {
	if e := g.queue.Front(); e != nil {
		return e.Value.(*waiter[T])
	}
	return nil
}

// waitersWithTimeout yields the waiters that have a timeout.
func (g *Gate[T]) waitersWithTimeout(yield func(*waiter[T]) bool) {
	for e := g.queue.Front(); e != nil; e = e.Next() {
		if w := e.Value.(*waiter[T]); w.expiry != nil && !yield(w) {
			return
		}
	}
}

func (g *Gate[T]) answer(w *waiter[T], pass *Pass[T], err error) {
	if w.expiry != nil {
		w.expiry.Stop()
	}
	if w.place != nil {
		g.queue.Remove(w.place)
		g.waitQueue.remove(w.want)
		w.place = nil
	}
	w.pass, w.err = pass, err
	close(w.done)
}

// admitWaiters admits the next waiter. Requests that arrived after the gate opened are admitted together
// at the end, because otherwise steady traffic could keep the queue from ever emptying.
func (g *Gate[T]) admitWaiters() {
	if g.pace.turn != nil {
		g.pace.timer.Stop()
		g.pace.turn = nil
	}
	for g.open && g.pace.turn == nil && g.queue.Len() > 0 {
		pass := g.admit(g.oldest().want.Visit)
		if g.pace.left > 0 && g.queue.Len() > 1 {
			g.pace.left--
			pass.paced = true
			g.pace.turn = pass
			g.pace.timer = time.AfterFunc(maxTurn, func() { g.follow(pass) })
		}
		g.answer(g.oldest(), pass, nil)
	}
}
