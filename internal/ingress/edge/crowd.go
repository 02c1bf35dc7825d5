package edge

import (
	"container/list"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A connection has a large header once it has sent more than largeHeaderBytes, or
// largeHeaderLines, without completing a request. Only maxLargeHeaders connections may be
// in that state, or unfinished headers could fill the node's memory.
const (
	bulkyHead = 8 << 10
	maxBulky  = 512
)

// connTable tracks the edge's open connections, and enforces the limit on them. A connection is
// quiet while no request on it is being served: it is new, between requests, or slow with its
// headers. At the limit, the connection that has been quiet longest is closed, so that idle
// connections, which cost a client nothing, cannot keep visitors out.
type crowd struct {
	limit int
	start time.Time

	mu  sync.Mutex // guards the rest, and the marked fields of each connection
	all map[*peer]struct{}
	// lru has the connections that count against the limit: first the quiet ones, longest
	// first, then divider, then the busy ones. Reordering it allocates nothing.
	line    list.List
	divider *list.Element
	bulky   list.List // connections with a large header, earliest first
}

func newCrowd(limit int) *crowd {
	c := &crowd{limit: limit, start: time.Now(), all: make(map[*peer]struct{})}
	c.divider = c.line.PushBack(nil)
	return c
}

// admit adds a connection, and closes a quiet connection if it needs the room.
// It reports false if the table is full of busy connections.
func (c *crowd) admit(p *peer) bool {
	for !c.add(p) {
		if !c.evict() {
			return c.add(p) // A connection may have closed meanwhile.
		}
	}
	return true
}

func (c *crowd) add(p *peer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.door != relay {
		if c.line.Len()-1 >= c.limit {
			return false
		}
		p.inLine = c.line.PushBack(p)
	}
	c.all[p] = struct{}{}
	c.set(p, http.StateNew)
	return true
}

func (c *crowd) remove(p *peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(p)
}

// forget removes a connection. The caller holds t.mu.
func (c *crowd) forget(p *peer) {
	c.set(p, http.StateClosed)
	if p.inLine != nil {
		c.line.Remove(p.inLine)
		p.inLine = nil
	}
	delete(c.all, p)
}

// note records a change of state that net/http reports.
func (c *crowd) note(p *peer, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.state != http.StateClosed && state != http.StateClosed {
		c.set(p, state)
	}
}

// set changes a connection's state and its place in the lists. The caller holds t.mu.
func (c *crowd) set(p *peer, state http.ConnState) {
	p.state = state
	if p.inBulky != nil {
		c.bulky.Remove(p.inBulky)
		p.inBulky = nil
	}
	if state != http.StateNew && state != http.StateIdle {
		p.received.Store(math.MinInt64)
		if p.inLine != nil {
			c.line.MoveToBack(p.inLine)
		}
		return
	}
	p.received.Store(0)
	if p.inLine != nil {
		c.line.MoveBefore(p.inLine, c.divider)
	}
	p.quietSince = time.Since(c.start)
	p.http2 = state == http.StateIdle && !p.http1.Load() // Only an HTTP/2 connection is idle before its first request.
}

// noteLargeHeader records that c has a large header. If too many connections do, it closes the earliest.
func (c *crowd) noteBulky(p *peer) {
	c.dismiss(func() *peer {
		if p.inLine != nil && p.inBulky == nil && p.isQuiet() {
			p.inBulky = c.bulky.PushBack(p)
		}
		if c.bulky.Len() <= maxBulky {
			return nil
		}
		return c.bulky.Front().Value.(*peer)
	})
}

// closeQuietest closes the connection that has been quiet longest, and reports false if none is quiet.
func (c *crowd) evict() bool {
	return c.dismiss(func() *peer {
		p, _ := c.line.Front().Value.(*peer) // This is nil for the divider.
		return p
	})
}

// closeChosen closes the connection that choose returns, if any. It calls choose with t.mu held.
func (c *crowd) dismiss(choose func() *peer) bool {
	c.mu.Lock()
	p := choose()
	if p == nil {
		c.mu.Unlock()
		return false
	}
	isNew := p.state == http.StateNew
	c.forget(p)
	p.cancel() // A request that completes just now must not be served.
	c.mu.Unlock()
	if isNew {
		p.explainFull()
	}
	_ = p.Close()
	return true
}

// survey returns the HTTP/1 connections that have been idle for longer than
// while, and whether any connection is or may become HTTP/1.
func (c *crowd) survey(while time.Duration) (idle []*peer, anyHTTP1 bool) {
	before := time.Since(c.start) - while
	c.mu.Lock()
	defer c.mu.Unlock()
	for p := range c.all {
		anyHTTP1 = anyHTTP1 || !p.http2
		if !p.http2 && p.state == http.StateIdle && p.quietSince < before {
			idle = append(idle, p)
		}
	}
	return idle, anyHTTP1
}

func (c *crowd) closeAll() {
	c.mu.Lock()
	all := slices.Collect(maps.Keys(c.all))
	c.mu.Unlock()
	for _, p := range all {
		_ = p.Close()
	}
}
