package gate

import (
	"cmp"
	"container/list"
	"time"
)

// maxTurn is how long one waiter may keep the next from following it.
const maxTurn = 10 * time.Millisecond

type waiter[T comparable] struct {
	since time.Time
	want  Want
	place *list.Element // nil once it has been answered

	expiry   *time.Timer // nil if it may wait for ever
	extended bool

	done chan struct{} // closed once pass or err is set
	pass *Pass[T]
	err  error
}

// pace lets waiters through one by one, each once the one before has been
// sent, so that the app sees them in order and not as a burst.
type pace[T comparable] struct {
	left  int      // how many that were waiting when the gate opened remain
	turn  *Pass[T] // the pass that the next waiter follows
	timer *time.Timer
}

// join answers a request at once or queues it. first reports that it now
// waits alone at a closed gate, or behind one of another kind, such as a tick.
func (g *Gate[T]) join(want Want) (w *waiter[T], first bool) {
	w = &waiter[T]{since: time.Now(), want: want, done: make(chan struct{})}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.open && g.queue.Len() == 0:
		g.answer(w, g.admit(want.Visit), nil)
	case g.refusal != nil:
		g.answer(w, nil, g.refusal)
	case !g.waitQueue.seat(g.queue.Len(), want):
		g.answer(w, nil, &Refusal{Reason: Overloaded})
	default:
		w.place = g.queue.PushBack(w)
		first = g.queue.Len() == 1 || g.oldest().want.Cause != want.Cause
		if want.Timeout != 0 {
			w.expiry = time.AfterFunc(cmp.Or(g.patience, want.Timeout), func() { _, _ = g.abandon(w, &Refusal{Reason: WakeTimeout}) })
		}
	}
	return w, first
}

// abandon takes w out of the queue, unless its answer came first.
func (g *Gate[T]) abandon(w *waiter[T], cause error) (*Pass[T], error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w.place != nil {
		g.answer(w, nil, cause)
	}
	return w.pass, w.err
}

// follow lets the next waiter through if it is p's turn that has ended.
func (g *Gate[T]) follow(p *Pass[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pace.turn == p {
		g.letThrough()
	}
}

// The methods below need g.mu held.

func (g *Gate[T]) oldest() *waiter[T] {
	if e := g.queue.Front(); e != nil {
		return e.Value.(*waiter[T])
	}
	return nil
}

// impatient yields the waiters that will not wait for ever.
func (g *Gate[T]) impatient(yield func(*waiter[T]) bool) {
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
		g.waitQueue.vacate(w.want)
		w.place = nil
	}
	w.pass, w.err = pass, err
	close(w.done)
}

// letThrough admits the next waiter. Those that came after the gate opened go
// together at the end, or steady traffic could keep the queue alive for ever.
func (g *Gate[T]) letThrough() {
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
