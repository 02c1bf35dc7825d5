package deploy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// dataRollback asks a node to do its part in a rollback that restores data.
type dataRollback struct {
	App       name.App        `json:"app"`
	Channel   name.Channel    `json:"channel"`
	Promotion types.Promotion `json:"promotion"`
	Force     bool            `json:"force"`
	Caller    auth.Caller     `json:"caller"`
	// Next lists the nodes that come after this one. Each node keeps its instances stopped
	// while it calls the next, and the last node repoints the channel.
	Next []name.ID `json:"next"`
	// Unrestored has the followers on the nodes so far that no snapshot can restore, each with the reason.
	Unrestored map[name.Instance]string `json:"unrestored,omitempty"`
}

// rollBackData restores the data of the followers that a later release has run on, and then repoints the
// channel before any of them runs again. In the other order, a crash would leave the old release on migrated
// data. A follower that no snapshot can restore, such as one that was made since the deploy, stays where it is.
func (c *Controller) rollBackData(ctx context.Context, req promotion) (types.Promoted, error) {
	release, err := c.verifiedRelease(ctx, req.app, req.Release)
	if err == nil {
		_, _, err = c.planPointer(req, release)
	}
	if err == nil {
		err = c.prepareOwners(ctx, req, release)
	}
	if err != nil {
		return types.Promoted{}, err
	}
	asked := dataRollback{App: req.app, Channel: req.channel, Promotion: req.Promotion, Force: req.force, Caller: auth.CallerOf(ctx)}
	for _, i := range c.cfg.Lookup.Followers(req.app, req.channel) {
		if i.Node != c.cfg.Lookup.Self() && !slices.Contains(asked.Next, i.Node) {
			asked.Next = append(asked.Next, i.Node)
		}
	}
	for _, reply := range c.calls.checkSnapshots.CallAll(ctx, asked.Next, asked) {
		if reply.Err != nil {
			return types.Promoted{}, fmt.Errorf("%w; nothing was changed", reply.Err)
		}
	}
	return c.rollBackDataHere(ctx, asked)
}

// planRestores plans a restore for each follower on this node whose data a later release has run on, unless a user
// has pinned that follower. It also returns the followers that no snapshot can restore, each with the reason.
func (c *Controller) planRestores(ctx context.Context, asked dataRollback) (all dataRestores, unrestored map[name.Instance]string, _ error) {
	view, target := c.cfg.Views.Local(asked.App), asked.Promotion.Release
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

// checkSnapshots checks that this node can read its snapshots for a rollback. Every
// node is checked before any begins.
func (c *Controller) checkSnapshots(ctx context.Context, asked dataRollback) (rpc.None, error) {
	_, _, err := c.planRestores(ctx, asked)
	return rpc.None{}, err
}

func (c *Controller) rollBackDataHere(ctx context.Context, asked dataRollback) (types.Promoted, error) {
	all, unrestored, err := c.planRestores(ctx, asked)
	if err != nil {
		return types.Promoted{}, fmt.Errorf("%w; nothing was changed", err)
	}
	maps.Copy(unrestored, asked.Unrestored)
	asked.Unrestored = unrestored
	unlock := sync.OnceFunc(func() { c.endRestores(all) })
	defer unlock()
	if err := c.restoreAll(ctx, all); err != nil {
		return types.Promoted{}, err
	}
	ctx = context.WithoutCancel(ctx) // A user who hangs up must not leave the rollback half done.
	promoted, err := c.passOnRollback(ctx, asked, unlock, len(all) > 0)
	promoted.Restored = append(promoted.Restored, c.describeRestores(ctx, all)...)
	return promoted, err
}

// passOnRollback calls the next node, or repoints the channel if this node is
// the last. It returns once the channel has been repointed.
func (c *Controller) passOnRollback(ctx context.Context, asked dataRollback, unlock func(), restored bool) (types.Promoted, error) {
	defer unlock()
	if len(asked.Next) == 0 {
		req := promotion{app: asked.App, channel: asked.Channel, Promotion: asked.Promotion, rollback: true, force: asked.Force, unrestored: asked.Unrestored, committed: unlock}
		return c.promote(auth.WithCaller(ctx, asked.Caller), req)
	}
	next := asked.Next[0]
	asked.Next = asked.Next[1:]
	promoted, err := c.calls.rollBackData.Call(ctx, next, asked)
	if err != nil && restored {
		err = fmt.Errorf("on node %s: %w. The instances on %s were restored, and will deploy their channel's release again", c.cfg.Lookup.NameOf(next), err, c.cfg.Lookup.NameOf(c.cfg.Lookup.Self()))
	}
	return promoted, err
}
