package deploy

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// dataRollback asks a node to do its part in a channel's rollback that restores data.
type dataRollback struct {
	ID      name.ID      `json:"id"` // names the rollback in the calls that follow
	App     name.App     `json:"app"`
	Channel name.Channel `json:"channel"`
	Release name.Release `json:"release"`
}

// stagedRestores says how far a node has come with staging its part.
type stagedRestores struct {
	Ready bool `json:"ready"` // false if the node has not heard of the rollback yet, or has given it up
	Count int  `json:"count"`
	// Unrestored has the node's followers that no snapshot can restore, each with the reason.
	Unrestored map[name.Instance]string `json:"unrestored,omitempty"`
}

// restorePart is this node's part in a rollback. The leading node opens it, waits until it is staged, applies it and ends it.
type restorePart struct {
	prepared chan struct{} // closed once restores and staged are set
	restores dataRestores
	staged   stagedRestores

	mu    sync.Mutex    // held while the restores are applied or ended
	ended chan struct{} // closed once the instances may run again
}

var errRestoreGone = fault.Unavailable.Errorf("a node has given up its part in the rollback")

// openRestoreHere stages this node's part, and keeps it until it is ended or the caller hangs up. It returns what was restored.
func (c *Controller) openRestoreHere(ctx context.Context, asked dataRollback) (_ []types.Restored, err error) {
	part := &restorePart{prepared: make(chan struct{}), ended: make(chan struct{})}
	c.restoring.Store(asked.ID, part)
	defer c.restoring.Delete(asked.ID)
	defer c.endPart(part)
	if part.restores, part.staged.Unrestored, err = c.planRestores(ctx, asked); err == nil {
		err = c.stageRestores(ctx, part.restores)
	}
	part.staged.Ready, part.staged.Count = err == nil, len(part.restores)
	close(part.prepared)
	if err != nil {
		return nil, err
	}
	select {
	case <-part.ended:
		return c.describeRestores(ctx, part.restores), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// preparedPart returns a part once its staging has ended, or nil if this node has no such part.
func (c *Controller) preparedPart(ctx context.Context, id name.ID) *restorePart {
	found, ok := c.restoring.Load(id)
	if !ok {
		return nil
	}
	part := found.(*restorePart)
	select {
	case <-part.prepared:
		return part
	case <-ctx.Done():
		return nil
	}
}

func (c *Controller) awaitRestoreHere(ctx context.Context, id name.ID) (stagedRestores, error) {
	if part := c.preparedPart(ctx, id); part != nil {
		return part.staged, nil
	}
	return stagedRestores{}, nil
}

// applyRestoreHere replaces the data, and leaves the instances stopped until the part ends.
func (c *Controller) applyRestoreHere(ctx context.Context, id name.ID) (rpc.None, error) {
	part := c.preparedPart(ctx, id)
	if part == nil || !part.staged.Ready {
		return rpc.None{}, errRestoreGone
	}
	part.mu.Lock()
	defer part.mu.Unlock()
	if part.hasEnded() {
		return rpc.None{}, errRestoreGone
	}
	return rpc.None{}, c.applyRestores(ctx, part.restores)
}

// endRestoreHere lets the instances run again. Like any call, it is answered only once this node has the caller's catalog.
func (c *Controller) endRestoreHere(ctx context.Context, id name.ID) (rpc.None, error) {
	if part := c.preparedPart(ctx, id); part != nil {
		c.endPart(part)
	}
	return rpc.None{}, nil
}

func (c *Controller) endPart(part *restorePart) {
	part.mu.Lock()
	defer part.mu.Unlock()
	if !part.hasEnded() {
		c.endRestores(part.restores)
		close(part.ended)
	}
}

func (p *restorePart) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// planRestores plans a restore for each follower on this node whose data a later release has run on, unless a user
// has pinned that follower. It also returns the followers that no snapshot can restore, each with the reason.
func (c *Controller) planRestores(ctx context.Context, asked dataRollback) (all dataRestores, unrestored map[name.Instance]string, _ error) {
	view, target := c.cfg.Views.Local(asked.App), asked.Release
	for _, i := range c.cfg.Lookup.Followers(asked.App, asked.Channel) {
		if i.Node != c.cfg.Lookup.Self() {
			continue
		}
		if err := c.cfg.Lookup.CheckOwned(i); err != nil {
			return nil, nil, err
		}
		decision := view.Decision(i)
		pin := decision.Pin()
		staysPinned := pin.Rollback && pin.IsApart() && pin.Over == target
		if r, ok := c.cfg.Catalog.Resolve(i.Name); ok && !staysPinned && needsRestore(decision, target) {
			all = append(all, &dataRestore{r: r, isPast: isPast(*decision.InstanceState, target)})
		}
	}
	slices.SortFunc(all, func(a, b *dataRestore) int { return cmp.Compare(a.r.Name, b.r.Name) })
	unrestored = make(map[name.Instance]string)
	var mu sync.Mutex // guards unrestored
	err := wait.ForEach(ctx, restoresAtOnce, all, func(ctx context.Context, u *dataRestore) error {
		err := c.planRestore(ctx, u, target)
		if !isUnrestorable(err) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		unrestored[u.r.Name] = err.Error()
		return nil
	})
	return slices.DeleteFunc(all, func(u *dataRestore) bool { return unrestored[u.r.Name] != "" }), unrestored, err
}
