package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// restoresAtOnce is how many instances' data a rollback restores concurrently.
const restoresAtOnce = 8

// dataRestore is the work of restoring one follower's data in a rollback.
type dataRestore struct {
	r     catalog.Resolved
	plan  datadir.Plan
	locks datadir.Locks
}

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
}

// rollBackData restores the data of the followers that a later release has run on, and then repoints the
// channel before any of them runs again. In the other order, a crash would leave the old release on migrated
// data.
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

// restoresFor returns a restore for each follower on this node whose data a later release has run on.
func (c *Controller) restoresFor(asked dataRollback) (all []*dataRestore, _ error) {
	for _, i := range c.cfg.Lookup.Followers(asked.App, asked.Channel) {
		if i.Node != c.cfg.Lookup.Self() {
			continue
		}
		if err := c.cfg.Lookup.CheckOwned(i); err != nil {
			return nil, err
		}
		state, _ := c.cfg.Supervisor.InstanceRollout(i.ID)
		dataVersion := state.PendingDataVersion()
		if r, ok := c.cfg.Catalog.Resolve(i.Name); ok && dataVersion.Newest() > asked.Promotion.Release {
			all = append(all, &dataRestore{r: r})
		}
	}
	slices.SortFunc(all, func(a, b *dataRestore) int { return cmp.Compare(a.r.Name, b.r.Name) })
	return all, nil
}

// checkSnapshots checks that this node has the snapshots for a rollback. Every
// node is checked before any begins.
func (c *Controller) checkSnapshots(ctx context.Context, asked dataRollback) (rpc.None, error) {
	all, err := c.restoresFor(asked)
	if err != nil {
		return rpc.None{}, err
	}
	return rpc.None{}, wait.ForEach(ctx, restoresAtOnce, all, func(ctx context.Context, u *dataRestore) error {
		return c.findSnapshot(ctx, u, asked.Promotion.Release)
	})
}

func (c *Controller) rollBackDataHere(ctx context.Context, asked dataRollback) (types.Promoted, error) {
	all, err := c.restoresFor(asked)
	if err != nil {
		return types.Promoted{}, err
	}
	unlock := sync.OnceFunc(func() {
		for _, u := range all {
			u.locks.Unlock()
			c.cfg.Data.Stager.DiscardAll(u.plan.Parts)
		}
	})
	defer unlock()
	if err := wait.ForEach(ctx, restoresAtOnce, all, func(ctx context.Context, u *dataRestore) error {
		return c.stageRestore(ctx, u, asked.Promotion.Release)
	}); err != nil {
		return types.Promoted{}, fmt.Errorf("%w; nothing was changed", err)
	}
	ctx = context.WithoutCancel(ctx) // A user who hangs up must not leave the rollback half done.
	if err := wait.ForEach(ctx, restoresAtOnce, all, c.applyRestore); err != nil {
		return types.Promoted{}, fmt.Errorf("%w; the channel was not changed, so any instance whose data was restored will deploy the channel's release again", err)
	}
	promoted, err := c.passOnRollback(ctx, asked, unlock, len(all) > 0)
	for _, u := range all {
		promoted.Restored = append(promoted.Restored, c.cfg.Snapshots.DescribeRestore(ctx, u.plan.Parts))
	}
	return promoted, err
}

// passOnRollback calls the next node, or repoints the channel if this node is
// the last. It returns once the channel has been repointed.
func (c *Controller) passOnRollback(ctx context.Context, asked dataRollback, unlock func(), restored bool) (types.Promoted, error) {
	defer unlock()
	if len(asked.Next) == 0 {
		req := promotion{app: asked.App, channel: asked.Channel, Promotion: asked.Promotion, rollback: true, force: asked.Force, committed: unlock}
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

func (c *Controller) stageRestore(ctx context.Context, u *dataRestore, target name.Release) (err error) {
	if err = c.findSnapshot(ctx, u, target); err == nil {
		err = c.cfg.Data.Stager.StageAll(ctx, u.plan.Parts)
	}
	return err
}

func (c *Controller) findSnapshot(ctx context.Context, u *dataRestore, target name.Release) error {
	history, err := c.cfg.Data.Snapshots.History(ctx, u.r)
	snapshot := history.Before(target)
	if snapshot == 0 {
		return cmp.Or(err, history.Unread, fault.Conflict.Errorf("%s has no snapshot from when it last went past %s; "+
			"`torpor data ls %[1]s` lists those that `torpor data restore` can bring back", u.r.Name, target))
	}
	u.plan, err = c.cfg.Data.Restorer.Plan(ctx, u.r, datadir.Moment{Snapshot: snapshot})
	if err == nil && u.plan.Gaps() != "" {
		return fault.Conflict.Errorf("the snapshot of %s does not cover %s: once that is fit for %s, run `torpor data restore %[1]s %[4]s --partial` "+
			"on the stopped instance, and roll back without --restore-data", u.r.Name, u.plan.Gaps(), target, snapshot)
	}
	return err
}

func (c *Controller) applyRestore(ctx context.Context, u *dataRestore) (err error) {
	if u.locks, err = c.cfg.Data.Groups.Lock(ctx, u.plan.Instances()); err == nil {
		err = c.cfg.Data.Restorer.Replace(ctx, u.plan.Parts, u.locks)
	}
	if err != nil {
		return fmt.Errorf("restore %s: %w", u.r.Name, err)
	}
	return nil
}
