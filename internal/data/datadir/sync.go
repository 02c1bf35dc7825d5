package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// syncer copies a whole directory to the bucket, and restores it from there, while no
// launch is using it.
type syncer struct {
	records         *Records
	repos           *repos
	stager          *Stager
	workspace       *workspace.Workspace
	instanceRollout func(name.ID) rollout.InstanceState
	rewind          func(context.Context, catalog.Resolved, rollout.DataVersion) error
}

// copyWhole copies an unused directory to the bucket. ctx must end before anything begins to use the directory.
func (s *syncer) copyWhole(ctx context.Context, h *handle, r catalog.Resolved, verify bool) error {
	request := snapshot.CopyRequest{Dir: s.records.dir(r.Instance), Kind: snapshot.Asleep, DataVersion: s.instanceRollout(r.ID).PendingDataVersion()}
	request.Afresh = s.records.CopyState(r.ID).Damaged
	return s.repos.withRemote(ctx, h, r, func(repo *snapshot.Repo) error {
		var c snapshot.Copy
		take := func() (err error) {
			if c, err = repo.Take(ctx, request); err == nil && verify {
				err = repo.Verify(ctx, c)
			}
			return err
		}
		err := take()
		if errors.Is(err, snapshot.ErrDamaged) {
			request.Afresh = true
			err = take()
		}
		if err != nil {
			return err
		}
		s.records.note(r.Instance, func(rec *record) {
			rec.Damaged = rec.Damaged && !request.Afresh
			rec.CopiedAt, rec.Dirty = c.At, ctx.Err() != nil || rec.Damaged
			s.records.noteEntry(rec, repo)
			rec.clearError()
		})
		s.repos.sweep(ctx, r, repo)
		return nil
	})
}

// copyBriefly tries for a short time to copy a directory that has just been
// replaced. The caller has the directory to itself.
func (s *syncer) copyBriefly(ctx context.Context, h *handle, r catalog.Resolved) {
	ctx, cancel := context.WithTimeout(ctx, briefCopy)
	defer cancel()
	if err := s.copyWhole(ctx, h, r, false); err != nil {
		s.records.fail(r.Instance, err)
	}
}

// ensureLocal restores a directory that is parked, lost or older than the bucket's copy. It fails
// for a lost directory that has no copy. The caller holds the handle's dirLock.
func (s *syncer) ensureLocal(ctx context.Context, h *handle, r catalog.Resolved) error {
	copyState, lost := s.records.CopyState(r.ID), s.records.hasLostFiles(r.Instance)
	switch present := s.records.IsOnNode(r.Instance); {
	case copyState.Parked:
	case present && s.records.isInUse(h) && (!lost || s.workspace.IsIntact(r)):
		// The running launch is responsible for what the directory contains.
		return nil
	case !replicates(r) && lost:
		return fmt.Errorf("%w: %w", ErrRestore, s.records.errLostFiles(r))
	case !replicates(r):
		return nil
	case present && !lost:
		if err := s.checkBeforeWake(ctx, h, r); err != nil {
			return fmt.Errorf("%w: %w", ErrRestore, err)
		}
		if s.records.knownAge(r) != older {
			return nil
		}
	}
	expected := copyState.Parked || lost || !copyState.CopiedAt.IsZero()
	isNew := !expected && !s.records.IsOnNode(r.Instance) && s.instanceRollout(r.ID).DataVersion().Newest() == 0
	if isNew && !s.repos.seemsCopied(ctx, r) {
		// The instance has never run. If the bucket turns out to have data for it, that data counts as newer.
		s.records.note(r.Instance, func(rec *record) {
			rec.Bucket = s.records.Bucket()
			rec.Entry = 0
			rec.EntryAt = time.Time{}
			rec.checkedAtWake = true
		})
		return nil
	}
	err := s.restoreLatest(ctx, h, r, expected)
	if ctx.Err() == nil {
		s.records.note(r.Instance, func(rec *record) { rec.err = err })
		s.records.reportError(r.Instance)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRestore, err)
	}
	return nil
}

// checkBeforeWake compares an instance with the bucket at its first wake, unless the
// comparison has been made already. An unreachable bucket delays that one wake but does
// not fail it, because every write to the bucket is checked too. The exception is a disk that may
// lack durable writes. Even a release that is not durable would act on stale data, and its writes would be set aside.
func (s *syncer) checkBeforeWake(ctx context.Context, h *handle, r catalog.Resolved) error {
	s.records.mu.Lock()
	due := !s.records.byID[r.ID].mayWake()
	s.records.mu.Unlock()
	if !due {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, briefCopy)
	defer cancel()
	err := s.repos.check(brief, h, r)
	if err != nil && s.records.knownAge(r) == unchecked && s.records.wentDownUnsynced(s.records.CopyState(r.ID)) {
		return fmt.Errorf("the machine went down while it was awake, so only the bucket is sure to have its acknowledged writes: %w", err)
	}
	if ctx.Err() == nil {
		s.records.note(r.Instance, func(rec *record) { rec.checkedAtWake = true })
	}
	return nil
}

// isAsLeft reports whether a point is the state in which this node parked an
// instance, or in which the instance arrived from another node.
func isAsLeft(c journal.CopyState, p snapshot.Point) bool {
	return c.Parked && (c.CopiedAt.IsZero() || len(p.Streams) == 0 && !p.Copy.At.After(c.CopiedAt))
}

// restoreLatest replaces the node's directory, which nothing may be using, with the
// bucket's latest point. With expected, an empty bucket is an error.
func (s *syncer) restoreLatest(ctx context.Context, h *handle, r catalog.Resolved, expected bool) error {
	var staged Staged
	var point snapshot.Point
	var source *snapshot.Repo
	err := s.repos.withClaimed(ctx, h, r, func(repo *snapshot.Repo) (err error) {
		source, point = repo, repo.PointAt(time.Time{})
		switch {
		case point.IsEmpty() && expected:
			return s.records.errNoCopy(r)
		case point.IsEmpty():
			return nil
		case !isAsLeft(s.records.CopyState(r.ID), point) && point.DataVersion().Newest() > s.knownNewest(r):
			return fmt.Errorf("%s has run on the copy in %s, but this node has no record of that; "+
				"if %s can use that data, run `torpor data restore %s --at now`", point.DataVersion().Newest(), s.repos.remote, r.Release.Number, r.Name)
		}
		staged, err = s.stager.stage(ctx, r, repo, point)
		return err
	})
	if err != nil || point.IsEmpty() {
		return err
	}
	defer s.stager.Discard(staged)
	contents := contentsOf(staged.Dir)
	if !s.records.CopyState(r.ID).Parked && s.records.hasLostFiles(r.Instance) && contents < s.records.recordedContents(r.ID) {
		return fault.Conflict.Errorf("%s had data, and both its directory and its latest copy are empty: `torpor data restore %[1]s --at TIME` "+
			"brings back an earlier one, and `torpor data reset %[1]s` starts it afresh", r.Name)
	}
	if err := s.noteRewind(ctx, r, point.DataVersion()); err != nil {
		return err
	}
	if err := s.setAsideOlder(r); err != nil {
		return err
	}
	if err := s.workspace.ReplaceData(ctx, r, staged.seed); err != nil {
		return err
	}
	s.records.setContents(r.ID, contents)
	var arrivedAs walstream.Fingerprint
	if c := s.records.CopyState(r.ID); c.AsArrived && c.Parked {
		arrivedAs = walstream.FingerprintOf(s.records.dir(r.Instance), snapshot.MaxFiles)
	}
	// This must be durable. If the journal still said parked, the next node process
	// would restore the copy over new writes.
	err = s.records.commit(ctx, r.Instance, func(rec *record) {
		rec.markReplaced()
		rec.AsArrived, rec.ArrivedAs = arrivedAs != 0, uint64(arrivedAs)
		rec.Parked = false
		rec.Dirty = len(point.Streams) > 0
		rec.IdleFrom = time.Now().UTC()
		rec.CopiedAt = cmp.Or(staged.FilesAt, staged.At)
		rec.Writing = 0
		rec.StreamingAt = time.Now().UTC()
		rec.Damaged = false
		s.records.noteEntry(rec, source)
		rec.clearError()
	}, event(r.Instance, lifecycle.Unparked, "its data was fetched from the bucket"))
	if err != nil {
		s.records.note(r.Instance, func(rec *record) { rec.Parked = true })
	} else if len(point.Streams) > 0 { // The node that wrote those streams may still be adding to them.
		s.copyBriefly(ctx, h, r)
	}
	return err
}

// noteRewind has migrations run again if the copy that is about to be restored lacks them. A parked
// instance needs none of that: its copy is exact, or its state was matched to the copy when it arrived.
func (s *syncer) noteRewind(ctx context.Context, r catalog.Resolved, to rollout.DataVersion) error {
	if s.records.CopyState(r.ID).Parked || to.Migrated.Includes(s.instanceRollout(r.ID).Migrated) {
		return nil
	}
	return s.rewind(ctx, r, to)
}

// setAsideOlder keeps the files that a restore is about to replace, unless parking has already copied them.
func (s *syncer) setAsideOlder(r catalog.Resolved) error {
	copyState := s.records.CopyState(r.ID)
	if copyState.Parked || contentsOf(s.records.dir(r.Instance)) == journal.NoFiles {
		return nil
	}
	return s.records.setAside(r.Instance, origin{State: copyState})
}

// knownNewest returns the latest release that the node knows may have changed an instance's data.
func (s *syncer) knownNewest(r catalog.Resolved) name.Release {
	return max(s.instanceRollout(r.ID).DataVersion().Newest(), r.Release.Number)
}
