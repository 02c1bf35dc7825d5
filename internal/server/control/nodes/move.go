package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// movesAtOnce is how many moves a drain or a rebalance runs concurrently.
const movesAtOnce = 8

// Move gives an instance to another node, with its data, timers and rollout state. Requests wait meanwhile.
// Move returns once the instance has arrived and every live node sends its requests there.
func (c *Controller) Move(ctx context.Context, n name.Instance, to types.Destination) (types.Moved, error) {
	if c.cfg.Lookup.IsWorker() {
		return types.Moved{}, keys.ErrWorker
	}
	target, err := c.member(to.Node)
	if err != nil {
		return types.Moved{}, err
	}
	r, err := c.cfg.Lookup.Resolve(n)
	if err != nil {
		return types.Moved{}, err
	}
	moved, err := c.moveTo(ctx, r, target.ID)
	if err != nil {
		return types.Moved{}, err
	}
	return moved, c.cfg.Cluster.AwaitAcknowledged(ctx, c.cfg.Lookup.Revision())
}

func (c *Controller) moveTo(ctx context.Context, r catalog.Resolved, to name.ID) (moved types.Moved, err error) {
	moved = types.Moved{Instances: []name.Instance{}, From: c.cfg.Lookup.NameOf(r.Node), To: c.cfg.Lookup.NameOf(to)}
	if r.Node != to {
		if moved.Instances, err = c.calls.moveOut.Call(ctx, r.Node, moveRequest{Instance: r.Name, To: to}); err != nil {
			return moved, err
		}
	}
	for _, n := range append([]name.Instance{r.Name}, moved.Instances...) {
		if _, err := c.calls.arrival.Call(ctx, to, n); err != nil {
			return moved, fmt.Errorf("%s belongs to %s now, but does not run there yet: %w", n, moved.To, err)
		}
	}
	return moved, nil
}

type moveRequest struct {
	Instance name.Instance `json:"instance"`
	To       name.ID       `json:"to"`
}

// moveOut is the present owner's part in a move. It returns the instances that have left.
func (c *Controller) moveOut(ctx context.Context, s moveRequest) (gone []name.Instance, _ error) {
	if err := cmp.Or(c.cfg.Cluster.Trouble(), c.cfg.Lookup.AwaitMoveEnd(ctx, s.Instance)); err != nil {
		return nil, err
	}
	r, err := c.cfg.Lookup.ResolveOwned(s.Instance)
	if err != nil {
		return nil, err
	}
	group := c.cfg.Ownership.GroupOf(r)
	if err := c.prepareFor(ctx, group, s.To); err != nil {
		return nil, fmt.Errorf("%s was not moved: %w", r.Name, err)
	}
	for _, r := range group {
		gone = append(gone, r.Name)
	}
	return gone, c.cfg.Ownership.Move(ctx, group, s.To)
}

// prepareFor checks that a node could run a group of instances, and has that node fetch their releases.
func (c *Controller) prepareFor(ctx context.Context, group ownership.Group, to name.ID) error {
	node := c.cfg.Ownership.Nodes().Find(to)
	if node == nil {
		return fault.NotFound.Errorf("that node has been removed")
	}
	if err := node.Refusal(group.Demands()...); err != nil {
		return fault.Conflict.Errorf("%w", err)
	}
	var wanted []releases.Preparation
	for _, r := range group {
		if dir := lookup.WrittenOutside(r.Release); dir != "" {
			return fault.Conflict.Errorf("%s writes to %s, which would not go along", r.Name, dir)
		}
		if err := c.cfg.Lookup.CheckOwned(r.Instance); err != nil {
			return err
		}
		state, _ := c.cfg.Supervisor.InstanceRollout(r.ID)
		for _, number := range []name.Release{r.Release.Number, state.Good.Release} {
			if one := (releases.Preparation{App: r.Name.App(), Number: number, Ports: r.Name.IsDefault()}); number != 0 && !slices.Contains(wanted, one) {
				wanted = append(wanted, one)
			}
		}
	}
	return c.cfg.Releases.PrepareOn(ctx, to, wanted)
}

func (c *Controller) awaitArrival(ctx context.Context, n name.Instance) (rpc.None, error) {
	return rpc.None{}, c.cfg.Lookup.AwaitMoveEnd(ctx, n)
}

// Drain stops a node from taking new instances, and moves its instances to other nodes. It calls emit after
// each move, never concurrently. An instance that cannot be moved does not stop the others.
func (c *Controller) Drain(ctx context.Context, n name.Node, emit func(types.Moved)) error {
	from, err := c.setDraining(ctx, n, true)
	if err != nil {
		return err
	}
	if err := c.cfg.Cluster.AwaitAcknowledged(ctx, c.cfg.Lookup.Revision()); err != nil {
		return err
	}
	groups := c.cfg.Ownership.Groups(from.ID)
	if len(groups) > 0 && !from.Reachable {
		return fault.Unavailable.Errorf("node %s does not answer, so nothing was moved: bring it back, or if it is lost for good, `torpor node rm %[1]s --force`", n)
	}
	var first error
	var planned []plannedMove
	nodes := c.cfg.Ownership.Nodes()
	for _, group := range groups {
		to, err := nodes.Place(group.Demands()...)
		if err != nil {
			first = cmp.Or(first, fault.Conflict.Errorf("%s: %w", group[0].Name, err))
			continue
		}
		planned = append(planned, plannedMove{instance: group[0], to: to})
	}
	first = cmp.Or(c.moveAll(ctx, planned, emit), first)
	if left := c.cfg.Catalog.Owned(from.ID); left > 0 {
		first = cmp.Or(first, fault.Conflict.Errorf("they were made during the drain: run this again"))
		first = fmt.Errorf("%s takes no new instances, but still has %s: %w", n, human.Count(left, "instance", "instances"), first)
	}
	return errors.Join(first, c.cfg.Cluster.AwaitAcknowledged(ctx, c.cfg.Lookup.Revision()))
}

// plannedMove is an instance that is to go to a node, with the rest of its group.
type plannedMove struct {
	instance catalog.Resolved
	to       name.ID
}

// moveAll tries every move, and returns the first error. It calls emit after each move, never concurrently.
func (c *Controller) moveAll(ctx context.Context, moves []plannedMove, emit func(types.Moved)) error {
	var mu sync.Mutex // guards first and emit
	var first error
	err := wait.ForEach(ctx, movesAtOnce, moves, func(ctx context.Context, m plannedMove) error {
		moved, err := c.moveTo(ctx, m.instance, m.to)
		mu.Lock()
		defer mu.Unlock()
		first = cmp.Or(first, err)
		if err == nil {
			emit(moved)
		}
		return nil
	})
	return cmp.Or(err, first)
}

// Undrain lets a node take new instances again.
func (c *Controller) Undrain(ctx context.Context, n name.Node) (types.Node, error) {
	m, err := c.setDraining(ctx, n, false)
	if err != nil {
		return types.Node{}, err
	}
	return c.describeNode(m, c.cfg.Catalog.Owned(m.ID)), nil
}

func (c *Controller) setDraining(ctx context.Context, n name.Node, draining bool) (m membership.Member, err error) {
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		if m, err = c.member(n); err == nil && m.Draining != draining {
			m.Node = new(*m.Node)
			m.Draining = draining
			tx.PutNode(m.Node)
		}
		return err
	})
	return m, err
}
