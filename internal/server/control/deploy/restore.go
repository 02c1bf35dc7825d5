package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// restoresAtOnce is how many instances' data a rollback restores concurrently.
const restoresAtOnce = 8

// isPast reports whether an instance is on a later release than target, or may be.
func isPast(s rollout.InstanceState, target name.Release) bool {
	data := s.PendingDataVersion()
	return max(data.Good.Release, data.Marker) > target
}

// needsRestore reports whether a rollback to target that restores data must restore an instance's. That is so if the
// instance is past the target, or if it has just been rolled back to the target with its data as it was. What an
// earlier rollback left in the data does not count once another release has come, or a restore would undo far too much.
func needsRestore(d rollout.Decision, target name.Release) bool {
	return isPast(*d.InstanceState, target) || d.Offered().Release == target && max(d.RolledBack, d.Migrated.Newest) > target
}

// dataRestore is the work of restoring one instance's data in a rollback.
type dataRestore struct {
	r      catalog.Resolved
	isPast bool // see [isPast]
	plan   datadir.Plan
	locks  datadir.Locks
}

type dataRestores []*dataRestore

// unrestorable says why no snapshot can restore an instance. Unlike other errors, it would be the same at a second try.
type unrestorable struct{ error }

func (u unrestorable) Unwrap() error { return u.error }

func isUnrestorable(err error) bool { return errors.As(err, new(unrestorable)) }

// planRestore finds the snapshots from when an instance last went past the target.
func (c *Controller) planRestore(ctx context.Context, u *dataRestore, target name.Release) error {
	history, err := c.cfg.Data.Snapshots.History(ctx, u.r)
	id := history.Before(target)
	if u.isPast {
		id = lastSwapFrom(history, target)
	}
	if id == 0 {
		advice := fmt.Sprintf("`torpor data ls %s` lists those that `torpor data restore` can bring back", u.r.Name)
		if len(history.Streams) > 0 { // An older snapshot would lack the writes up to the deploy.
			advice = fmt.Sprintf("run `torpor data restore %s --at TIME` with the time of that deploy, and roll back without --restore-data", u.r.Name)
		}
		return cmp.Or(err, history.Unread, error(unrestorable{fault.Conflict.Errorf("it has no snapshot from when it last went past %s; %s", target, advice)}))
	}
	u.plan, err = c.cfg.Data.Restorer.Plan(ctx, u.r, datadir.Moment{Snapshot: id})
	if err == nil && u.plan.Gaps() != "" {
		return unrestorable{fault.Conflict.Errorf("its snapshot does not cover %s: once that is fit for %s, run `torpor data restore %s %s --partial` "+
			"on the stopped instance, and roll back without --restore-data", u.plan.Gaps(), target, u.r.Name, id)}
	}
	return err
}

// lastSwapFrom is like [datadir.History.Before]. But it also takes a snapshot of data that a later release had
// migrated before an earlier rollback, since the target was running on that data. So no older writes are undone.
func lastSwapFrom(h datadir.History, target name.Release) (id name.ID) {
	for _, c := range h.Copies {
		if c.Kind == snapshot.Swap && c.DataVersion.Good.Release <= target && target < c.Next && c.DataVersion.Marker == 0 && !c.Undone {
			id = c.ID
		}
	}
	return id
}

// stageRestores assembles the data for planned restores. Even after an error, the caller must call endRestores.
func (c *Controller) stageRestores(ctx context.Context, all dataRestores) error {
	return wait.ForEach(ctx, restoresAtOnce, all, func(ctx context.Context, u *dataRestore) error {
		return c.cfg.Data.Stager.StageAll(ctx, u.plan.Parts)
	})
}

// applyRestores puts the staged data in place, and leaves the instances stopped. It finishes even if ctx ends.
func (c *Controller) applyRestores(ctx context.Context, all dataRestores) error {
	return wait.ForEach(context.WithoutCancel(ctx), restoresAtOnce, all, c.applyRestore)
}

// errNotRolledBack explains an error that came after some data may have been restored.
func errNotRolledBack(err error) error {
	return fmt.Errorf("%w; the rollback was not finished, and any instance whose data was restored will take its channel's release again, unless that is halted", err)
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

// endRestores lets the instances run again, and deletes what was staged or replaced. Call it only once.
func (c *Controller) endRestores(all dataRestores) {
	for _, u := range all {
		u.locks.Unlock()
		c.cfg.Data.Stager.DiscardAll(u.plan.Parts)
	}
}

func (c *Controller) describeRestores(ctx context.Context, all dataRestores) (restored []types.Restored) {
	for _, u := range all {
		restored = append(restored, c.cfg.Snapshots.DescribeRestore(ctx, u.plan.Parts))
	}
	return restored
}
