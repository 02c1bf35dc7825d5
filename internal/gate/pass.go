package gate

import "time"

// Pass is one admitted request. It is in flight until [Pass.Leave].
type Pass[T comparable] struct {
	gate  *Gate[T]
	lane  *lane[T]
	visit bool
	paced bool // whether the next waiter waits for this one
}

// admit counts a request in. The caller holds g.mu.
func (g *Gate[T]) admit(visit bool) *Pass[T] {
	g.lane.inFlight++
	return &Pass[T]{gate: g, lane: g.lane, visit: visit}
}

// Target returns where the request is to go.
func (p *Pass[T]) Target() T { return p.lane.target }

// Sent says that the request has reached its target, so that the next waiter
// may follow it.
func (p *Pass[T]) Sent() {
	if p.paced {
		p.gate.follow(p)
	}
}

// Stream says that the request has no natural end. [Gate.EndStreams] calls
// end, which must not block.
func (p *Pass[T]) Stream(end func()) {
	g, l := p.gate, p.lane
	g.mu.Lock()
	ending := l.ending
	if !ending {
		if l.streams == nil {
			l.streams = make(map[*Pass[T]]func())
		}
		l.streams[p] = end
	}
	g.mu.Unlock()
	if ending {
		end()
	}
}

// Leave ends the request. Call it exactly once.
func (p *Pass[T]) Leave() {
	p.Sent()
	g, l := p.gate, p.lane
	g.mu.Lock()
	l.inFlight--
	delete(l.streams, p)
	if p.visit {
		g.lastVisit = time.Now()
	}
	emptied := g.watched && g.lane.inFlight == 0
	if emptied {
		g.watched = false
	}
	g.mu.Unlock()
	if emptied {
		g.notify()
	}
}
