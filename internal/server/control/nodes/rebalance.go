package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/placement"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// Rebalance moves instances until the nodes own about as many each, and calls emit after each move, never
// concurrently. Nodes that are drained or away take no part. A move that fails does not stop the others.
func (c *Controller) Rebalance(ctx context.Context, emit func(types.Moved)) error {
	if c.cfg.Cluster == nil {
		return errAlone
	}
	if c.cfg.Lookup.IsWorker() {
		return keys.ErrWorker
	}
	if err := c.cfg.Cluster.Trouble(); err != nil {
		return err
	}
	if !c.rebalancing.TryLock() {
		return fault.Conflict.Errorf("a rebalance is under way already: wait for it to end")
	}
	defer c.rebalancing.Unlock()

	nodes := c.cfg.Ownership.Nodes()
	groups, units, err := c.movable(ctx, nodes)
	if err != nil {
		return fmt.Errorf("%w; nothing was moved", err)
	}
	var sleeping, awake []plannedMove
	for _, m := range nodes.Rebalance(units) {
		planned := plannedMove{instance: groups[m.Unit][0], to: m.To}
		if units[m.Unit].Awake {
			awake = append(awake, planned)
		} else {
			sleeping = append(sleeping, planned)
		}
	}
	if err := cmp.Or(c.moveAll(ctx, sleeping, emit), c.moveAll(ctx, awake, emit)); err != nil {
		return fmt.Errorf("the nodes are not even yet: %w", err)
	}
	return c.cfg.Cluster.AwaitAcknowledged(ctx, c.cfg.Lookup.Revision())
}

// movable returns the groups that a rebalance may move, and the same groups as package placement needs them.
func (c *Controller) movable(ctx context.Context, nodes placement.Nodes) (groups []ownership.Group, units []placement.Unit, _ error) {
	for _, node := range nodes {
		if node.Closed != "" {
			continue
		}
		awake, err := c.calls.awake.Call(ctx, node.ID, rpc.None{})
		if err != nil {
			return nil, nil, err
		}
		for _, group := range c.cfg.Ownership.Groups(node.ID) {
			if slices.ContainsFunc(group, usesItsMachine) {
				continue
			}
			isAwake := slices.ContainsFunc(group, func(r catalog.Resolved) bool { return awake[r.Name] })
			groups = append(groups, group)
			units = append(units, placement.Unit{Node: node.ID, Demands: group.Demands(), Awake: isAwake})
		}
	}
	return groups, units, nil
}

// usesItsMachine reports whether an instance publishes a port of its machine, or mounts one of its
// directories. Neither would go along, so only a user who names the instance or its node may move it.
func usesItsMachine(r catalog.Resolved) bool {
	m := r.Release.Manifest
	return r.Name.IsDefault() && len(m.TCP) > 0 || slices.ContainsFunc(m.Mounts, manifest.Mount.IsOutside)
}

// awakeHere returns the set of this node's instances that run anything.
func (c *Controller) awakeHere(context.Context, rpc.None) (map[name.Instance]bool, error) {
	awake := make(map[name.Instance]bool)
	for _, app := range c.cfg.Catalog.Apps() {
		for _, i := range c.cfg.Catalog.Instances(app) {
			r, ok := c.cfg.Catalog.Resolve(i.Name)
			if !ok || !c.cfg.Lookup.Owns(r.Instance) {
				continue
			}
			if o := c.cfg.Supervisor.Observe(r); len(o.State.Running()) > 0 {
				awake[i.Name] = true
			}
		}
	}
	return awake, nil
}
