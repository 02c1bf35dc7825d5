package datadir

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// maxSleeperTasks is how many sleeping instances are copied at once.
	maxSleeperTasks = 8
	// After a failure, the pause before a retry doubles from minRetry to maxRetry.
	minRetry = time.Second
	maxRetry = time.Minute
	// briefCopy is the timeout for an optional use of the bucket that requests are waiting on.
	briefCopy = 5 * time.Second
)

// parker looks after sleeping instances: it brings the bucket's copy up to date, and parks
// the data when that is due.
type parker struct {
	records   *Records
	repos     *repos
	syncer    *syncer
	journal   Journal
	workspace *workspace.Workspace

	slots  chan struct{} // has a token for each instance that is being copied
	ending bool          // the node is shutting down, so nothing more is parked or retried; guarded by Records.mu
}

// run is the background task of an instance that nothing uses. It copies the
// directory to the bucket, and parks the instance if that is due.
func (p *parker) run(ctx, _ context.Context, h *handle) {
	r := p.records.resolvedOf(h)
	p.records.syncToDisk(ctx, r) // This must not wait for a slot, which a bucket that is down can keep taken.
	if lock(p.slots).lock(ctx) != nil {
		return
	}
	defer lock(p.slots).unlock()
	if err := p.copyOrPark(ctx, h, r); err != nil && ctx.Err() == nil {
		p.records.fail(r.Instance, err)
	}
}

func (p *parker) copyOrPark(ctx context.Context, h *handle, r catalog.Resolved) error {
	copyState := p.records.CopyState(h.id)
	installed, exists := p.records.installed(copyState)
	replicated := replicates(r) || exists && replicates(installed)
	switch {
	case copyState.MovingTo != 0, copyState.Parked && copyState.Bucket == p.records.Bucket(), !copyState.Parked && !replicated:
		return nil
	case copyState.Parked:
		return p.repos.check(ctx, h, r)
	case !p.records.IsOnNode(r.Instance) || p.records.hasLostFiles(r.Instance):
		return p.checkLost(ctx, h, r)
	}
	if err := p.checkAtRest(ctx, h, r); err != nil {
		return err
	}
	copyState = p.records.CopyState(h.id)
	if parkAt := parkTime(copyState, installed); exists && !parkAt.IsZero() && !parkAt.After(time.Now()) && !p.isEnding() {
		return p.park(ctx, h, installed)
	}
	if !copyState.Dirty {
		return nil
	}
	err := p.syncer.copyWhole(ctx, h, r, false)
	if err == nil && r.Release.Manifest.Data.Failover {
		p.repos.copySwapSnapshots(ctx, h, r)
	}
	return err
}

// checkLost checks the bucket's copy of a sleeping instance whose directory is
// missing or empty. The next wake does the restore.
func (p *parker) checkLost(ctx context.Context, h *handle, r catalog.Resolved) error {
	if !p.records.CopyState(h.id).Dirty {
		if err := p.repos.check(ctx, h, r); err != nil && !errors.Is(err, ErrOlder) {
			return err
		}
	}
	if p.records.CopyState(h.id).Dirty {
		return fmt.Errorf("%s is missing or empty; the next wake restores it", p.records.dir(r.Instance))
	}
	p.records.note(r.Instance, func(rec *record) {
		rec.clearError()
		rec.Bucket = p.records.Bucket()
		rec.age = unchecked
		rec.checkedAtRest = true
	})
	return nil
}

// checkAtRest compares a sleeping instance with the bucket, if a comparison is still
// needed, and restores the bucket's data if that data is newer.
func (p *parker) checkAtRest(ctx context.Context, h *handle, r catalog.Resolved) error {
	copyState := p.records.CopyState(h.id)
	bucketChanged := copyState.Bucket != p.records.Bucket()
	if known := p.records.knownAge(r); !bucketChanged && (known == same || known == newer) {
		return nil
	}
	err := p.repos.check(ctx, h, r)
	if ctx.Err() == nil {
		p.records.note(r.Instance, func(rec *record) { rec.checkedAtRest = true })
	}
	switch {
	case errors.Is(err, ErrOlder) && !p.records.isInUse(h): // A launch that starts now finds the disk older, and waits for this task.
		return p.syncer.restoreLatest(ctx, h, r, true)
	case err == nil && p.records.CopyState(h.id).Bucket != p.records.Bucket():
		p.records.note(r.Instance, func(rec *record) { rec.Dirty = true })
	case err == nil && !p.records.CopyState(h.id).Dirty:
		p.records.note(r.Instance, (*record).clearError)
	case err != nil && !bucketChanged && !copyState.Dirty && !errors.Is(err, ErrOlder):
		return nil // The copy has been seen in this bucket before, and the first wake checks again.
	}
	return err
}

func (p *parker) isEnding() bool {
	p.records.mu.Lock()
	defer p.records.mu.Unlock()
	return p.ending
}

// park deletes an instance's directory, after sending the data and its
// snapshots to the bucket and reading them back.
func (p *parker) park(ctx context.Context, h *handle, r catalog.Resolved) error {
	if err := p.syncer.copyWhole(ctx, h, r, true); err != nil {
		return err
	}
	if err := p.repos.sendSnapshots(ctx, h, r); err != nil {
		return err
	}
	// A launch that starts now either has cancelled ctx, or finds the instance parked and waits for this task.
	parked := false
	err := p.records.commit(ctx, r.Instance, func(rec *record) {
		parked = ctx.Err() == nil
		rec.Parked, rec.AsArrived = parked, false
	})
	if err != nil || !parked {
		p.records.note(r.Instance, func(rec *record) { rec.Parked = false })
		return errors.Join(err, p.journal.Flush(context.WithoutCancel(ctx)))
	}
	if err := dropDir(context.WithoutCancel(ctx), p.workspace, r); err != nil {
		return fmt.Errorf("drop the node's copy: %w", err)
	}
	p.records.note(r.Instance, func(*record) {}, event(r.Instance, lifecycle.Parked, "its data is now only in the bucket"))
	return nil
}

// dropDir deletes an instance's directory from the node.
func dropDir(ctx context.Context, files *workspace.Workspace, r catalog.Resolved) error {
	seed, err := files.DropData(ctx, r)
	return errors.Join(err, files.RemoveSeed(r.Name.App(), seed))
}

// parkTime returns when a sleeping instance is to be parked, or zero for never.
func parkTime(c journal.CopyState, installed catalog.Resolved) time.Time {
	if installed.Release == nil || c.Parked || installed.Release.Manifest.Data.ParkAfter == manifest.Never {
		return time.Time{}
	}
	return c.IdleFrom.Add(installed.Release.Manifest.Data.ParkAfter.Std())
}
