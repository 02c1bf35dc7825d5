package gate

import "time"

// Pass is one admitted request. It is in flight until [Pass.Leave].
type Pass[T comparable] struct {
	gate  *Gate[T]
	lane  *lane[T]
	visit bool
	paced bool // the next waiter is admitted only after this request is sent

	ignorable, ignored bool // see [Pass.IgnoreStream]
}

// admit counts a request as in flight. The caller holds g.mu.
func (g *Gate[T]) admit(visit bool) *Pass[T] {
	g.lane.inFlight++
	g.lane.used = true
	return &Pass[T]{gate: g, lane: g.lane, visit: visit}
}

// Target returns where the request is to go.
func (p *Pass[T]) Target() T { return p.lane.target }

// Sent says that the request has reached its target, so that the next waiter may be admitted.
func (p *Pass[T]) Sent() {
	if p.paced {
		p.gate.follow(p)
	}
}

// IgnoreStream makes the request stop counting, both as in flight and as a
// visit, if it turns out to be a stream. Call it before the request is sent.
func (p *Pass[T]) IgnoreStream() { p.ignorable = true }

// Stream says that the request has no natural end, like a WebSocket.
// [Gate.EndStreams] calls end, which must not block.
func (p *Pass[T]) Stream(end func()) {
	g, l := p.gate, p.lane
	g.mu.Lock()
	ending, emptied := l.ending, false
	if !ending {
		if l.streams == nil {
			l.streams = make(map[*Pass[T]]func())
		}
		l.streams[p] = end
	}
	if p.ignorable {
		emptied, p.ignored = p.uncount(), true
		l.ignored++
	}
	g.mu.Unlock()
	if ending {
		end()
	}
	if emptied {
		g.notify()
	}
}

// Leave ends the request. Call it exactly once.
func (p *Pass[T]) Leave() {
	p.Sent()
	p.gate.mu.Lock()
	delete(p.lane.streams, p)
	emptied := p.uncount()
	p.gate.mu.Unlock()
	if emptied {
		p.gate.notify()
	}
}

// uncount stops counting the request, and reports whether to notify. The caller holds the gate's lock.
func (p *Pass[T]) uncount() (emptied bool) {
	l := p.lane
	if p.ignored {
		l.ignored--
		emptied = l.watched && l.inFlight+l.ignored == 0
	} else {
		l.inFlight--
		emptied = l.watched && l.inFlight == 0
	}
	if p.visit && !p.ignored {
		p.gate.lastVisit = time.Now()
	}
	l.watched = l.watched && !emptied
	return emptied
}
