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
	largeHeaderBytes = 8 << 10
	maxLargeHeaders  = 512
)

// connTable tracks the edge's open connections, and enforces the limit on them. A connection is
// quiet while no request on it is being served: it is new, between requests, or slow with its
// headers. At the limit, the connection that has been quiet longest is closed, so that idle
// connections, which cost a client nothing, cannot keep visitors out.
type connTable struct {
	limit int
	start time.Time

	mu  sync.Mutex // guards the rest, and the marked fields of each connection
	all map[*connection]struct{}
	// lru has the connections that count against the limit: first the quiet ones, longest
	// first, then divider, then the busy ones. Reordering it allocates nothing.
	lru          list.List
	divider      *list.Element
	largeHeaders list.List // connections with a large header, earliest first
}

func newConnTable(limit int) *connTable {
	t := &connTable{limit: limit, start: time.Now(), all: make(map[*connection]struct{})}
	t.divider = t.lru.PushBack(nil)
	return t
}

// admit adds a connection, and closes a quiet connection if it needs the room.
// It reports false if the table is full of busy connections.
func (t *connTable) admit(c *connection) bool {
	for !t.add(c) {
		if !t.closeQuietest() {
			return t.add(c) // A connection may have closed meanwhile.
		}
	}
	return true
}

func (t *connTable) add(c *connection) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.kind != relay {
		if t.lru.Len()-1 >= t.limit {
			return false
		}
		c.inLRU = t.lru.PushBack(c)
	}
	t.all[c] = struct{}{}
	t.set(c, http.StateNew)
	return true
}

func (t *connTable) remove(c *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget(c)
}

// forget removes a connection. The caller holds t.mu.
func (t *connTable) forget(c *connection) {
	t.set(c, http.StateClosed)
	if c.inLRU != nil {
		t.lru.Remove(c.inLRU)
		c.inLRU = nil
	}
	delete(t.all, c)
}

// note records a change of state that net/http reports.
func (t *connTable) note(c *connection, state http.ConnState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.state != http.StateClosed && state != http.StateClosed {
		t.set(c, state)
	}
}

// set changes a connection's state and its place in the lists. The caller holds t.mu.
func (t *connTable) set(c *connection, state http.ConnState) {
	c.state = state
	if c.inLargeHeaders != nil {
		t.largeHeaders.Remove(c.inLargeHeaders)
		c.inLargeHeaders = nil
	}
	if state != http.StateNew && state != http.StateIdle {
		c.received.Store(math.MinInt64)
		if c.inLRU != nil {
			t.lru.MoveToBack(c.inLRU)
		}
		return
	}
	c.received.Store(0)
	if c.inLRU != nil {
		t.lru.MoveBefore(c.inLRU, t.divider)
	}
	c.quietSince = time.Since(t.start)
	c.http2 = state == http.StateIdle && !c.usedHTTP1.Load() // Only an HTTP/2 connection is idle before its first request.
}

// noteLargeHeader records that c has a large header. If too many connections do, it closes the earliest.
func (t *connTable) noteLargeHeader(c *connection) {
	t.closeChosen(func() *connection {
		if c.inLRU != nil && c.inLargeHeaders == nil && c.isQuiet() {
			c.inLargeHeaders = t.largeHeaders.PushBack(c)
		}
		if t.largeHeaders.Len() <= maxLargeHeaders {
			return nil
		}
		return t.largeHeaders.Front().Value.(*connection)
	})
}

// closeQuietest closes the connection that has been quiet longest, and reports false if none is quiet.
func (t *connTable) closeQuietest() bool {
	return t.closeChosen(func() *connection {
		c, _ := t.lru.Front().Value.(*connection) // This is nil for the divider.
		return c
	})
}

// closeChosen closes the connection that choose returns, if any. It calls choose with t.mu held.
func (t *connTable) closeChosen(choose func() *connection) bool {
	t.mu.Lock()
	c := choose()
	if c == nil {
		t.mu.Unlock()
		return false
	}
	isNew := c.state == http.StateNew
	t.forget(c)
	c.cancel() // A request that completes just now must not be served.
	t.mu.Unlock()
	if isNew {
		c.explainFull()
	}
	_ = c.Close()
	return true
}

// survey returns the HTTP/1 connections that have been idle for longer than
// while, and whether any connection is or may become HTTP/1.
func (t *connTable) survey(while time.Duration) (idle []*connection, anyHTTP1 bool) {
	before := time.Since(t.start) - while
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.all {
		anyHTTP1 = anyHTTP1 || !c.http2
		if !c.http2 && c.state == http.StateIdle && c.quietSince < before {
			idle = append(idle, c)
		}
	}
	return idle, anyHTTP1
}

func (t *connTable) closeAll() {
	t.mu.Lock()
	all := slices.Collect(maps.Keys(t.all))
	t.mu.Unlock()
	for _, c := range all {
		_ = c.Close()
	}
}
