package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Destination is the node that an instance is to move to.
type Destination struct {
	Node name.Node `json:"node"`
}

// Moved is the result of a move, and a line of the stream that answers a drain.
type Moved struct {
	// Instances lists the instance and those that moved with it because they need each
	// other. It is empty if the instance was on that node already.
	Instances []name.Instance `json:"instances"`
	From      string          `json:"from"`
	To        string          `json:"to"`
}

// Move gives an instance to another node, with its data, timers and rollout state. Requests wait meanwhile.
// Move returns once the instance has arrived and every live node sends its requests there.
func (c *Control) Move(ctx context.Context, n name.Instance, to Destination) (Moved, error) {
	target, err := c.member(to.Node)
	if err != nil {
		return Moved{}, err
	}
	r, err := c.resolve(n)
	if err != nil {
		return Moved{}, err
	}
	moved, err := c.moveTo(ctx, r, target.ID)
	if err != nil {
		return Moved{}, err
	}
	return moved, c.cfg.Cluster.AwaitAcknowledged(ctx, c.Revision())
}

func (c *Control) moveTo(ctx context.Context, r catalog.Resolved, to name.ID) (moved Moved, err error) {
	moved = Moved{Instances: []name.Instance{}, From: c.nameOf(r.Node), To: c.nameOf(to)}
	if r.Node != to {
		if moved.Instances, err = c.calls.send.Call(ctx, r.Node, moveRequest{Instance: r.Name, To: to}); err != nil {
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
func (c *Control) moveOut(ctx context.Context, s moveRequest) (gone []name.Instance, _ error) {
	if err := cmp.Or(c.cfg.Cluster.Trouble(), c.awaitSettled(ctx, s.Instance)); err != nil {
		return nil, err
	}
	r, err := c.resolveOwned(s.Instance)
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
func (c *Control) prepareFor(ctx context.Context, group ownership.Group, to name.ID) error {
	node := c.cfg.Ownership.Nodes().Find(to)
	if node == nil {
		return fault.NotFound.Errorf("that node has been removed")
	}
	if err := node.Refusal(group.Demands()...); err != nil {
		return fault.Conflict.Errorf("%w", err)
	}
	var wanted []preparation
	for _, r := range group {
		if dir := writtenOutside(r.Release); dir != "" {
			return fault.Conflict.Errorf("%s writes to %s, which would not go along", r.Name, dir)
		}
		if err := c.checkOwned(r.Instance); err != nil {
			return err
		}
		state, _ := c.cfg.Supervisor.InstanceRollout(r.ID)
		for _, number := range []name.Release{r.Release.Number, state.Good.Release} {
			if one := (preparation{App: r.Name.App(), Number: number, Ports: r.Name.IsDefault()}); number != 0 && !slices.Contains(wanted, one) {
				wanted = append(wanted, one)
			}
		}
	}
	_, err := c.calls.prepare.Call(ctx, to, wanted)
	return err
}

func (c *Control) awaitArrival(ctx context.Context, n name.Instance) (none, error) {
	return none{}, c.awaitSettled(ctx, n)
}

// Drain stops a node from taking new instances, and moves its instances to other nodes. It calls emit after
// each move, never concurrently. An instance that cannot be moved does not stop the others.
func (c *Control) Drain(ctx context.Context, n name.Node, emit func(Moved)) error {
	from, err := c.setDraining(ctx, n, true)
	if err != nil {
		return err
	}
	if err := c.cfg.Cluster.AwaitAcknowledged(ctx, c.Revision()); err != nil {
		return err
	}
	groups := c.cfg.Ownership.Groups(from.ID)
	if len(groups) > 0 && !from.Reachable {
		return fault.Unavailable.Errorf("node %s does not answer, so nothing was moved: bring it back, or if it is lost for good, `torpor node rm %[1]s --force`", n)
	}
	var mu sync.Mutex // guards first, nodes and emit
	var first error
	nodes := c.cfg.Ownership.Nodes()
	err = forEach(ctx, groups, func(ctx context.Context, group ownership.Group) error {
		mu.Lock()
		to, err := nodes.Place(group.Demands()...)
		mu.Unlock()
		var moved Moved
		if err == nil {
			moved, err = c.moveTo(ctx, group[0], to)
		} else {
			err = fault.Conflict.Errorf("%s: %w", group[0].Name, err)
		}
		mu.Lock()
		defer mu.Unlock()
		first = cmp.Or(first, err)
		if err == nil {
			emit(moved)
		}
		return nil
	})
	if left := c.cfg.Catalog.Owned(from.ID); left > 0 {
		first = cmp.Or(first, fault.Conflict.Errorf("they were made meanwhile: run this again"))
		first = fmt.Errorf("%s takes no new instances, but still has %s: %w", n, human.Count(left, "instance", "instances"), first)
	}
	return errors.Join(cmp.Or(err, first), c.cfg.Cluster.AwaitAcknowledged(ctx, c.Revision()))
}

// Undrain lets a node take new instances again.
func (c *Control) Undrain(ctx context.Context, n name.Node) (Node, error) {
	m, err := c.setDraining(ctx, n, false)
	if err != nil {
		return Node{}, err
	}
	return c.describeNode(m, c.cfg.Catalog.Owned(m.ID)), nil
}

func (c *Control) setDraining(ctx context.Context, n name.Node, draining bool) (m membership.Member, err error) {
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
