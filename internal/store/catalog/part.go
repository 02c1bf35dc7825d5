package catalog

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Part is a view of the catalog that has only the instances that one node is to run.
type Part struct {
	*Catalog
	// Has reports whether an instance is in the view. Nil means that all are. Has must not block.
	Has func(*Instance) bool
}

// Resolve is [Catalog.Resolve] within the part.
func (p Part) Resolve(n name.Instance) (Resolved, bool) {
	r, ok := p.Catalog.Resolve(n)
	return r, ok && (p.Has == nil || p.Has(r.Instance))
}

// Offer is [Catalog.Offer] within the part.
func (p Part) Offer(n name.Instance) (Resolved, rollout.Offer, bool) {
	r, offer, ok := p.Catalog.Offer(n)
	return r, offer, ok && (p.Has == nil || p.Has(r.Instance))
}

// Instances is [Catalog.Instances] within the part.
func (p Part) Instances(app name.App) []*Instance {
	return slices.DeleteFunc(p.Catalog.Instances(app), func(i *Instance) bool { return p.Has != nil && !p.Has(i) })
}

// Owned returns how many instances a node of a cluster owns.
func (c *Catalog) Owned(node name.ID) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.owned[node]
}

// recount notes that one record of an instance has replaced another. Either may be nil.
func (c *Catalog) recount(before, after *Instance) {
	if before != nil {
		c.owned[before.Node]--
	}
	if after != nil {
		c.owned[after.Node]++
	}
}

// IsCurrent reports whether an instance is still in the part, and has not changed owner since i was read.
func (p Part) IsCurrent(i *Instance) bool {
	now, ok := p.Resolve(i.Name)
	return ok && now.ID == i.ID && now.Epoch == i.Epoch
}
