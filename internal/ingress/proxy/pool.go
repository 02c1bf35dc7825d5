package proxy

import (
	"slices"
	"sync"
	"time"
)

const (
	maxIdle = 512
	// idleTimeout is shorter than any common server's keep-alive timeout, so that the app
	// seldom closes first. A new connection costs little on one machine.
	idleTimeout = time.Second
	// remoteIdle is the idle timeout for a connection to another torpor process. It is well under the
	// time after which an edge that is shutting down closes a quiet connection.
	remoteIdle = 750 * time.Millisecond
	// stillWarm is how long a connection may have been idle to carry a request that
	// can be replayed, without a check. The check is a twentieth of a request's cost.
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

// get returns an idle connection, or nil. A connection that has been idle for
// trustedAge or longer is first checked to be open.
func (p *pool) get(trustedAge time.Duration) *conn {
	for c := p.pop(); c != nil; c = p.pop() {
		if age := time.Since(c.idleSince); age < trustedAge && !c.suspect || age < p.idleTimeout && c.quiet() {
			return c
		}
		c.retire()
	}
	return nil
}

// makeRoom closes an idle connection, if there is any, before a new connection is made. The idle
// connection could otherwise occupy a server that handles one connection at a time.
func (p *pool) makeRoom() {
	if c := p.pop(); c != nil {
		c.retire()
	}
}

// pop takes out the connection that was used last, or returns nil.
func (p *pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(p.idle)
	if n == 0 {
		return nil
	}
	c := p.idle[n-1]
	p.idle[n-1], p.idle = nil, p.idle[:n-1]
	return c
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
		c.retire()
	}
}

// sweep closes the connections that have been idle too long. Its timer runs
// only while the pool has connections.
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
		c.retire()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}
