package workers

import (
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
)

// orders counts, for each instance, the users' retries and rollbacks that this node is passing on to its owner.
type orders struct {
	mu   sync.Mutex // guards open
	open map[name.Instance]int
}

// BeginOrder lets an instance's owner replace the instance's retry, until end is called. A retry
// decides what the instance runs even after it has moved, so a worker may not write one unasked.
func (c *Controller) BeginOrder(n name.Instance) (end func()) {
	c.orders.add(n, 1)
	return func() { c.orders.add(n, -1) }
}

func (o *orders) add(n name.Instance, count int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.open == nil {
		o.open = make(map[name.Instance]int)
	}
	o.open[n] += count
	if o.open[n] == 0 {
		delete(o.open, n)
	}
}

func (o *orders) has(n name.Instance) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.open[n] > 0
}
