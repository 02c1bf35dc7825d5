package proxy

import (
	"slices"
	"sync"
	"time"
)

const (
	maxIdle = 512
	// idleTimeout is shorter than any common server's, so that it is seldom
	// the app that closes first. A new connection costs little on one machine.
	idleTimeout = time.Second
	// remoteIdle is both that and justUsed for another node's edge. It is well under
	// the time after which one that is shutting down closes a quiet connection.
	remoteIdle = 750 * time.Millisecond
	// justUsed is how long a connection may have been idle to carry a request
	// that cannot be replayed.
	justUsed = 50 * time.Millisecond
	// stillWarm is how long a connection may have been idle to carry one that
	// can be, without a check. The check is a twentieth of a request's cost.
	stillWarm = 2 * time.Millisecond
)

// pool holds idle connections.
type pool struct {
	idleTimeout time.Duration

	mu      sync.Mutex // guards the rest
	idle    []*conn    // the most recently used last
	sweeper *time.Timer
	closed  bool
}

// get returns a connection that has been idle for less than maxAge, or nil.
// Unless that is less than trustedAge too, it has been checked to be open.
func (p *pool) get(trustedAge, maxAge time.Duration) *conn {
	for {
		p.mu.Lock()
		n := len(p.idle)
		if n == 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.idle[n-1]
		p.idle[n-1], p.idle = nil, p.idle[:n-1]
		p.mu.Unlock()

		if age := time.Since(c.idleSince); age < trustedAge && !c.suspect || age < maxAge && c.quiet() {
			return c
		}
		// Left open, it could occupy a server that takes one connection at a time.
		c.release()
	}
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	keep := !p.closed && len(p.idle) < maxIdle
	if keep {
		p.idle = append(p.idle, c)
		if p.sweeper == nil {
			p.sweeper = time.AfterFunc(p.idleTimeout, p.sweep)
		}
	}
	p.mu.Unlock()
	if !keep {
		c.release()
	}
}

// sweep closes the connections that have been idle too long. It runs only
// while there are any.
func (p *pool) sweep() {
	p.mu.Lock()
	var stale []*conn
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		old := p.closed || time.Since(c.idleSince) >= p.idleTimeout
		if old {
			stale = append(stale, c)
		}
		return old
	})
	if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
	if len(p.idle) > 0 {
		p.sweeper = time.AfterFunc(max(p.idleTimeout-time.Since(p.idle[0].idleSince), p.idleTimeout/10), p.sweep)
	}
	p.mu.Unlock()
	for _, c := range stale {
		c.release()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}
