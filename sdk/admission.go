package sdk

import (
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// drain is a period in which no new work is admitted. A drain is immutable.
type drain struct {
	owner            string
	started, expires time.Time
	released         chan struct{}
}

// admission counts work in flight, and admits none during a drain. The zero
// value admits work.
type admission struct {
	mu      sync.Mutex // guards all below, so no work can slip in as a drain begins
	drain   *drain     // drain is the latest drain, unless that was released. It may have expired.
	active  int
	waiting int
}

// load is the state of admission at one moment.
type load struct {
	drain           *drain // nil if work is admitted
	active, waiting int
}

func (a *admission) load() load {
	a.mu.Lock()
	defer a.mu.Unlock()
	return load{drain: a.current(), active: a.active, waiting: a.waiting}
}

// current returns the drain in force, or nil. The caller holds mu.
func (a *admission) current() *drain {
	if a.drain == nil || !time.Now().Before(a.drain.expires) {
		return nil
	}
	return a.drain
}

// tryEnter admits one piece of work, or returns the drain that forbids it.
func (a *admission) tryEnter() *drain {
	a.mu.Lock()
	defer a.mu.Unlock()
	d := a.current()
	if d == nil {
		a.active++
	}
	return d
}

// enter admits one piece of work, waiting out any drain.
func (a *admission) enter(ctx context.Context) error {
	a.addWaiting(1)
	defer a.addWaiting(-1)
	for ctx.Err() == nil {
		d := a.tryEnter()
		if d == nil {
			return nil
		}
		select {
		case <-d.released:
		case <-time.After(time.Until(d.expires)):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (a *admission) addWaiting(n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting += n
}

func (a *admission) leave() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.active--
}

// take begins a drain. It returns nil if one is in force.
func (a *admission) take(ttl time.Duration) *drain {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current() != nil {
		return nil
	}
	now := time.Now()
	a.drain = &drain{owner: rand.Text(), started: now, expires: now.Add(ttl), released: make(chan struct{})}
	return a.drain
}

// release ends the drain in force if it is owner's, and reports whether it did.
func (a *admission) release(owner string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	d := a.current()
	if d == nil || d.owner != owner {
		return false
	}
	close(d.released)
	a.drain = nil
	return true
}
