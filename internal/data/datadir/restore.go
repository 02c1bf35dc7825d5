package datadir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Restorer replaces the data of an instance and its dependencies, for a restore, a push, a
// reset or the undo of a failed release. A restore calls [Restorer.Plan], [Stager.StageAll],
// [Groups.Lock] and [Restorer.Replace], in that order, so that the app stops only for the last step.
type Restorer struct {
	records   *Records
	repos     *repos
	stager    *Stager
	syncer    *syncer
	scheduler *Scheduler
	groups    *Groups
	snapshots *Snapshots
	workspace *workspace.Workspace
	log       *slog.Logger
}

// Replace puts each part's staged data in place of its instance's data, and sets the part's Kept to a
// snapshot of the old data. locks has the lock on each part's instance, in the same order.
func (rs *Restorer) Replace(ctx context.Context, parts []Part, locks Locks) error {
	return rs.replace(ctx, parts, locks, false)
}

// replace implements Replace. disposable says that the old data has only a failed
// release's changes, so it is replaced even if it cannot be snapshotted.
func (rs *Restorer) replace(ctx context.Context, parts []Part, locks Locks, disposable bool) error {
	handles, moment := make([]*handle, len(parts)), name.NewID()
	for n := range parts {
		part := &parts[n]
		h, unlock, err := rs.scheduler.lockDir(ctx, part.Resolved)
		if err != nil {
			return err
		}
		defer unlock()
		handles[n] = h
		if rs.records.CopyState(part.ID).Parked || !rs.records.IsOnNode(part.Instance) {
			continue
		}
		kept, err := rs.snapshots.snapshot(ctx, h, part.Resolved, snapshot.Replaced, moment)
		switch {
		case err == nil:
			part.Kept = kept.ID
		case disposable:
			rs.log.Warn("the data that a failed release left could not be snapshotted, and is replaced anyway", "instance", part.Name, "error", err)
		default:
			return fmt.Errorf("keep the data of %s that would be replaced: %w; nothing was changed", part.Name, err)
		}
	}
	if len(parts) > 1 {
		ctx = context.WithoutCancel(ctx) // A user who gives up must not leave the group half replaced.
	}
	if err := rs.swapAll(ctx, parts, handles, locks); err != nil {
		return err
	}
	for n, part := range parts {
		if !part.Staged.At.IsZero() { // Pushed data has no time, and undoes no swap.
			rs.markUndone(ctx, handles[n], part.Resolved, part.Staged.DataVersion.Newest())
		}
		if replicates(part.Resolved) && !disposable {
			rs.syncer.copyBriefly(ctx, handles[n], part.Resolved)
		}
	}
	return nil
}

// swapAll replaces the dependencies' data inside the instance's own [Lock.Replace]. Meanwhile
// the journal has a data version for the instance that is safe for both its old and its new
// data, so after a crash in between no older release starts by itself.
func (rs *Restorer) swapAll(ctx context.Context, parts []Part, handles []*handle, locks Locks) error {
	var done []name.Instance
	swap := func(n int, first func() error) error {
		change := func() error {
			if err := first(); err != nil {
				return err
			}
			return rs.swap(ctx, handles[n], parts[n].Resolved, parts[n].Staged)
		}
		return locks[n].Replace(ctx, parts[n].Staged.DataVersion, change)
	}
	err := swap(0, func() error {
		for n, part := range slices.Backward(parts[1:]) {
			if err := swap(n+1, func() error { return nil }); err != nil {
				return fmt.Errorf("restore its dependency %s: %w", part.Name, err)
			}
			done = append(done, part.Name)
		}
		return nil
	})
	if err != nil && len(done) > 0 {
		return fmt.Errorf("%w; only the data of %s was replaced, so repeat the restore", err, done)
	}
	return err
}

func (rs *Restorer) swap(ctx context.Context, h *handle, r catalog.Resolved, st Staged) error {
	if err := rs.workspace.ReplaceData(ctx, r, st.seed); err != nil {
		return err
	}
	rs.records.setContents(r.ID, contentsOf(rs.records.dir(r.Instance)))
	if !rs.records.usesBucket(r) {
		return nil
	}
	rs.scheduler.change(h, func() { h.needsSync = true })
	wasParked := rs.records.CopyState(r.ID).Parked
	err := rs.records.commit(ctx, r.Instance, func(rec *record) {
		rec.Parked = false
		rec.Dirty = true
		rec.IdleFrom = time.Now().UTC()
		rec.safeAt = time.Time{}
		rec.Replaced, rec.age = true, newer
		rec.markReplaced()
	})
	if !wasParked {
		return nil // The data has been replaced, and the journal retries a failed write by itself.
	}
	if err != nil {
		rs.records.note(r.Instance, func(rec *record) { rec.Parked = true })
	}
	return err
}

// markUndone marks the snapshots of the swaps that a restore has undone, so that rollbacks do not use
// them. It runs after the restore, so that an interrupted restore can be repeated.
func (rs *Restorer) markUndone(ctx context.Context, h *handle, r catalog.Resolved, back name.Release) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefCopy)
	defer cancel()
	mark := func(repo *snapshot.Repo) error { return repo.MarkUndone(ctx, back) }
	err := rs.repos.withLocal(ctx, h, mark)
	if rs.records.usesBucket(r) {
		err = errors.Join(err, rs.repos.withClaimed(ctx, h, r, mark))
	}
	if err != nil {
		rs.log.Warn("a later rollback may take a snapshot from before this restore", "instance", r.Name, "error", err)
	}
}
