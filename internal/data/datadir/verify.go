package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/data/integrity"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Verified describes a copy that has been restored and found sound.
type Verified struct {
	At time.Time // the moment that the copy shows; zero if the instance has never run, and so has no copy
	integrity.Report
}

// Verifier checks that the bucket's copies can be restored.
type Verifier struct {
	records   *Records
	repos     *repos
	stager    *Stager
	scheduler *Scheduler
	workspace *workspace.Workspace
	runner    runner.Runner
}

// Verify restores the bucket's latest point of an instance to a scratch directory, which checks every
// checksum, and then has SQLite check each database there. If the copy is damaged, the node sends its data afresh.
func (v *Verifier) Verify(ctx context.Context, r catalog.Resolved) (Verified, error) {
	if !replicates(r) && !v.records.CopyState(r.ID).Parked {
		return Verified{}, fault.Conflict.Errorf("%s has no copy in the bucket to verify: deploy it with data.replicate = true", r.Name)
	}
	v.records.awaitSync(ctx, r.ID, time.Now())
	repo, err := snapshot.Open(ctx, v.repos.remote, r.ID)
	if errors.Is(err, snapshot.ErrDamaged) {
		v.noteDamage(r, true)
	}
	if err != nil {
		return Verified{}, fault.Failed.Errorf("verify the copy of %s: %w", r.Name, err)
	}
	point := repo.PointAt(time.Time{})
	if point.IsEmpty() {
		v.records.LookForData(r.Instance)
		if copyState := v.records.CopyState(r.ID); copyState.Parked || !copyState.CopiedAt.IsZero() || v.records.HasData(r.ID) {
			v.noteDamage(r, true)
			return Verified{}, fault.Failed.Errorf("%s has no copy of %s; `torpor status %[2]s` says why", v.repos.remote, r.Name)
		}
		return Verified{}, nil
	}
	verified, err := v.verifyPoint(ctx, r, repo, point)
	if damaged := errors.Is(err, snapshot.ErrDamaged); damaged || err == nil {
		v.noteDamage(r, damaged)
		if damaged && !v.records.CopyState(r.ID).Parked {
			err = fmt.Errorf("%w; the node is sending its own data afresh, so verify again when `torpor status %s` shows no copy error", err, r.Name)
		}
	}
	if err != nil {
		return Verified{}, fault.Failed.Errorf("verify the copy of %s: %w", r.Name, err)
	}
	return verified, nil
}

// noteDamage records the outcome of a verification. After damage, the next
// stream or copy trusts nothing that the bucket has.
func (v *Verifier) noteDamage(r catalog.Resolved, damaged bool) {
	v.records.mu.Lock()
	defer v.records.mu.Unlock()
	if !v.records.catalog.IsCurrent(r.Instance) {
		return // The instance has left, and its record must not come back.
	}
	v.records.noteLocked(r.Instance, func(rec *record) {
		rec.Damaged = damaged
		rec.Dirty = rec.Dirty || damaged && !rec.Parked
	})
	v.scheduler.plan(r.ID)
}

func (v *Verifier) verifyPoint(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo, point snapshot.Point) (Verified, error) {
	size, err := repo.SizeOf(ctx, point)
	if err = cmp.Or(err, checkRoom(v.records.dir(r.Instance), size)); err != nil {
		return Verified{}, err
	}
	staged, err := v.stager.stage(ctx, r, repo, point)
	if err != nil {
		return Verified{}, err
	}
	defer v.stager.Discard(staged)
	user, err := v.workspace.LendSeed(ctx, r, staged.seed)
	if err != nil {
		return Verified{}, err
	}
	report, err := integrity.Check(ctx, v.runner, r.Instance, staged.Dir, user)
	if err == nil && report.Damage != "" {
		err = fmt.Errorf("SQLite finds damage in %s; the copy's checksums are correct, so the node's own file may be damaged too; `torpor data ls %s` lists earlier copies", report.Damage, r.Name)
	}
	return Verified{At: staged.At, Report: report}, err
}
