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

// A peer is bulky once it has sent bulkyHead bytes, or bulkyLines lines, that are
// not yet a request. Few may be, or unfinished headers could fill the node's memory.
const (
	bulkyHead = 8 << 10
	maxBulky  = 512
)

// crowd is the edge's open connections. One is quiet while it has no request
// being served: it is new, between requests, or slow with its headers. When room
// is short the one that has been quiet longest goes, so that connections which
// cost their owner nothing cannot keep a visitor out.
type crowd struct {
	limit int
	start time.Time

	mu  sync.Mutex // guards the rest, and part of each peer
	all map[*peer]struct{}
	// line has the peers that count against the limit: first the quiet ones, from
	// the longest, then divider, then the busy ones. Moving in it allocates nothing.
	line    list.List
	divider *list.Element
	bulky   list.List // from the earliest
}

func newCrowd(limit int) *crowd {
	c := &crowd{limit: limit, start: time.Now(), all: make(map[*peer]struct{})}
	c.divider = c.line.PushBack(nil)
	return c
}

// admit adds a peer, unless the crowd is full of busy ones.
func (c *crowd) admit(p *peer) bool {
	for !c.add(p) {
		if !c.evict() {
			return c.add(p) // One may have left meanwhile.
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

// forget needs c.mu held.
func (c *crowd) forget(p *peer) {
	c.set(p, http.StateClosed)
	if p.inLine != nil {
		c.line.Remove(p.inLine)
		p.inLine = nil
	}
	delete(c.all, p)
}

// note follows what net/http says of a connection.
func (c *crowd) note(p *peer, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.state != http.StateClosed && state != http.StateClosed {
		c.set(p, state)
	}
}

// set needs c.mu held.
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
	p.http2 = state == http.StateIdle && !p.http1.Load() // Only that is idle before its first request.
}

// noteBulky closes the earliest bulky peer, if p is one too many.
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

// evict closes the connection that has been quiet longest, if any is quiet.
func (c *crowd) evict() bool {
	return c.dismiss(func() *peer {
		p, _ := c.line.Front().Value.(*peer) // The divider is none.
		return p
	})
}

// dismiss closes the peer that choose returns, if any. It calls choose with c.mu held.
func (c *crowd) dismiss(choose func() *peer) bool {
	c.mu.Lock()
	p := choose()
	if p == nil {
		c.mu.Unlock()
		return false
	}
	isNew := p.state == http.StateNew
	c.forget(p)
	p.cancel() // Should its request be complete just now, it goes no further.
	c.mu.Unlock()
	if isNew {
		p.explainFull()
	}
	_ = p.Close()
	return true
}

// survey returns the HTTP/1 connections that have been between requests for a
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
