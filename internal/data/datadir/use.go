package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// ErrRestore begins the error for a directory that could not be brought back from the bucket.
var ErrRestore = errors.New("restore its data")

// Use prepares an instance's data for a launch of r, and keeps the data on the node until done is called,
// which must be after the launch has ended. If snapshotFor is not zero, it names a first run, and Use first
// takes that run's snapshot; no other launch of the instance may then be running.
func (s *Service) Use(ctx context.Context, r catalog.Resolved, snapshotFor name.ID) (done func(), _ error) {
	if snapshotFor == 0 && (!replicates(r) || s.IsOnNode(r.Instance)) && !s.hasLostFiles(r.Instance) {
		s.mu.Lock()
		h, rec := s.handles[r.ID], s.records[r.ID]
		if (h == nil || h.callers == 0) && (rec == nil || !rec.Parked) && (!replicates(r) || rec.mayWake()) {
			defer s.mu.Unlock()
			return s.addUser(r), nil
		}
		s.mu.Unlock()
	}
	h, unlock, err := s.lockDir(ctx, r)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := s.ensureLocal(ctx, h, r); err != nil {
		return nil, err
	}
	if snapshotFor != 0 {
		if err := s.snapshotSwap(ctx, h, r, snapshotFor); err != nil {
			return nil, err
		}
	}
	if replicates(r) { // The stream begins at once, and needs the directory.
		if err := s.cfg.Workspace.MakeData(ctx, r); err != nil {
			return nil, err
		}
	}
	return s.Adopt(r), nil
}

// Adopt is Use for a launch that is running already.
func (s *Service) Adopt(r catalog.Resolved) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addUser(r)
}

// addUser counts a launch as using the directory, and stops any copy that
// assumes an unused directory. The caller holds Records.mu.
func (s *Service) addUser(r catalog.Resolved) (done func()) {
	h := s.handleOf(r)
	if h.users == 0 || r.Release.Number >= h.r.Release.Number {
		h.r = r
	}
	h.users++
	if replicates(r) || s.records[r.ID] != nil {
		s.noteLocked(r.Instance, markDirty)
	}
	s.reconcile(h)
	wait.Notify(s.launched)
	return sync.OnceFunc(func() {
		s.noteWhatWasLeft(r)
		s.change(h, func() {
			h.users--
			if h.users == 0 && s.records[r.ID] != nil {
				h.needsSync = true
				s.noteLocked(r.Instance, func(rec *record) { rec.IdleFrom = time.Now().UTC() })
			}
		})
	})
}

// markDirty notes that the directory is about to change.
func markDirty(rec *record) {
	if !rec.Dirty && !rec.CopiedAt.IsZero() {
		rec.safeAt = time.Now()
	}
	rec.Dirty = true
}

// ensureLocal restores a directory that is parked, lost or older than the bucket's copy. It fails
// for a lost directory that has no copy. The caller holds the handle's dirLock.
func (s *Service) ensureLocal(ctx context.Context, h *handle, r catalog.Resolved) error {
	replicaState, lost := s.ReplicaState(r.ID), s.hasLostFiles(r.Instance)
	switch present := s.IsOnNode(r.Instance); {
	case replicaState.Parked:
	case present && s.isInUse(h) && (!lost || s.cfg.Workspace.IsIntact(r)):
		// The running launch is responsible for what the directory contains.
		return nil
	case !replicates(r) && lost:
		return fmt.Errorf("%w: %w", ErrRestore, s.errLostFiles(r))
	case !replicates(r):
		return nil
	case present && !lost:
		s.checkBeforeWake(ctx, h, r)
		if s.knownAge(r) != older {
			return nil
		}
	}
	expected := replicaState.Parked || lost || !replicaState.CopiedAt.IsZero()
	if !expected && !s.IsOnNode(r.Instance) && s.cfg.InstanceRollout(r.ID).DataVersion().Newest() == 0 && !s.seemsCopied(ctx, r) {
		// The instance has never run. If the bucket turns out to have data for it, that data counts as newer.
		s.note(r.Instance, func(rec *record) {
			rec.Bucket = s.Bucket()
			rec.Entry = 0
			rec.EntryAt = time.Time{}
			rec.checkedAtWake = true
		})
		return nil
	}
	err := s.restoreLatest(ctx, h, r, expected)
	if ctx.Err() == nil {
		s.note(r.Instance, func(rec *record) { rec.err = err })
		s.reportError(r.Instance)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRestore, err)
	}
	return nil
}

// seemsCopied reports whether the bucket has data for an instance that the journal has never seen run, as when
// the journal comes from a backup. An unreachable bucket counts as empty, so that a new instance can start.
func (s *Service) seemsCopied(ctx context.Context, r catalog.Resolved) bool {
	ctx, cancel := context.WithTimeout(ctx, briefCopy)
	defer cancel()
	repo, err := snapshot.Open(ctx, s.cfg.Bucket, r.ID)
	return err == nil && repo.Exists() || errors.Is(err, snapshot.ErrDamaged)
}

// isAsLeft reports whether a point is the state in which this node parked an
// instance, or in which the instance arrived from another node.
func isAsLeft(c journal.ReplicaState, p snapshot.Point) bool {
	return c.Parked && (c.CopiedAt.IsZero() || len(p.Streams) == 0 && !p.Copy.At.After(c.CopiedAt))
}

// restoreLatest replaces the node's directory, which nothing may be using, with the
// bucket's latest point. With expected, an empty bucket is an error.
func (s *Service) restoreLatest(ctx context.Context, h *handle, r catalog.Resolved, expected bool) error {
	var staged Staged
	var point snapshot.Point
	var source *snapshot.Repo
	err := s.withClaimed(ctx, h, r, func(repo *snapshot.Repo) (err error) {
		source, point = repo, repo.PointAt(time.Time{})
		switch {
		case point.IsEmpty() && expected:
			return s.errNoCopy(r)
		case point.IsEmpty():
			return nil
		case !isAsLeft(s.ReplicaState(r.ID), point) && point.DataVersion().Newest() > s.knownNewest(r):
			return fmt.Errorf("%s has run on the copy in %s, and this node does not know of that; "+
				"if %s can use it, `torpor data restore %s --at now` says so", point.DataVersion().Newest(), s.cfg.Bucket, r.Release.Number, r.Name)
		}
		staged, err = s.stage(ctx, r, repo, point)
		return err
	})
	if err != nil || point.IsEmpty() {
		return err
	}
	defer s.Discard(staged)
	contents := contentsOf(staged.Dir)
	if !s.ReplicaState(r.ID).Parked && s.hasLostFiles(r.Instance) && contents < s.recordedContents(r.ID) {
		return fault.Conflict.Errorf("%s had data, and both its directory and its latest copy are empty: `torpor data restore %[1]s --at TIME` "+
			"brings back an earlier one, and `torpor data reset %[1]s` starts it afresh", r.Name)
	}
	if err := s.setAsideOlder(r); err != nil {
		return err
	}
	if err := s.cfg.Workspace.ReplaceData(ctx, r, staged.seed); err != nil {
		return err
	}
	s.setContents(r.ID, contents)
	// This must be durable. If the journal still said parked, the next node process
	// would restore the copy over new writes.
	err = s.commit(ctx, r.Instance, func(rec *record) {
		rec.Parked = false
		rec.Dirty = len(point.Streams) > 0
		rec.IdleFrom = time.Now().UTC()
		rec.CopiedAt = cmp.Or(staged.FilesAt, staged.At)
		rec.Writing = 0
		rec.StreamingAt = time.Now().UTC()
		rec.Damaged = false
		s.noteEntry(rec, source)
		rec.clearError()
	}, event(r.Instance, lifecycle.Unparked, "its data is back from the bucket"))
	if err != nil {
		s.note(r.Instance, func(rec *record) { rec.Parked = true })
	} else if len(point.Streams) > 0 { // The node that wrote those streams may still be adding to them.
		s.copyBriefly(ctx, h, r)
	}
	return err
}

// setAsideOlder keeps the files that a restore is about to replace, unless parking has already copied them.
func (s *Service) setAsideOlder(r catalog.Resolved) error {
	replicaState := s.ReplicaState(r.ID)
	if replicaState.Parked || contentsOf(s.dir(r.Instance)) == journal.NoFiles {
		return nil
	}
	dir, err := s.cfg.Workspace.SetAside(r.Instance, replicaState.Epoch)
	if err == nil {
		s.note(r.Instance, func(*record) {}, event(r.Instance, lifecycle.SetAside, "the bucket has newer data; the data that it had here is in "+dir))
	}
	return err
}

func (s *Service) errNoCopy(r catalog.Resolved) error {
	last := ""
	if was := s.ReplicaState(r.ID).Bucket; was != "" && was != s.Bucket() {
		last = fmt.Sprintf(", which was %s before", was)
	}
	return fault.Failed.Errorf("%s should have a copy of %s and has none: check --bucket%s, or give it other data with "+
		"`torpor data push %[2]s DIR`; `torpor data reset %[2]s` starts it afresh", s.cfg.Bucket, r.Name, last)
}

// knownNewest returns the latest release that the node knows may have changed an instance's data.
func (s *Service) knownNewest(r catalog.Resolved) name.Release {
	return max(s.cfg.InstanceRollout(r.ID).DataVersion().Newest(), r.Release.Number)
}

// snapshotSwap takes the group's snapshots for a first run, unless another launch of that
// run has taken them. The instance's dependencies are stopped meanwhile.
func (s *Service) snapshotSwap(ctx context.Context, h *handle, r catalog.Resolved, firstRun name.ID) error {
	if !s.IsOnNode(r.Instance) {
		return nil
	}
	dataVersion := s.cfg.InstanceRollout(r.ID).DataVersion()
	err := s.withLocal(ctx, h, func(repo *snapshot.Repo) error {
		if _, taken := find(repo, func(c snapshot.Copy) bool { return c.FirstRunLaunch == firstRun }); taken {
			return nil
		}
		g, kind := s.GroupOf(r, dataVersion.Good.Release), Needed
		if dataVersion.Marker != 0 { // An earlier first run has failed, and the snapshots from before that run must stay.
			kind = snapshot.Swap
		}
		locks, err := s.Lock(ctx, g.Dependencies)
		if err != nil {
			return err
		}
		defer locks.Unlock()
		incomplete := s.snapshotDependencies(ctx, g, kind, firstRun)
		if incomplete != nil && !errors.Is(incomplete, os.ErrPermission) {
			return incomplete
		}
		s.sweep(ctx, r, repo)
		_, err = repo.Take(ctx, snapshot.CopyRequest{Dir: s.dir(r.Instance), Kind: snapshot.Swap, DataVersion: dataVersion, FirstRunLaunch: firstRun, Next: r.Release.Number})
		if err != nil {
			s.abandon(ctx, g, firstRun)
		}
		return cmp.Or(err, incomplete)
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrPermission) && r.Release.Manifest.Deploy.OnFailure != manifest.Restore:
		// A node that is not root cannot read a container's private files.
		s.cfg.Log.Warn("a swap goes on without its snapshot", "instance", r.Name, "error", err)
		return nil
	}
	return fmt.Errorf("its data could not be snapshotted first: %w (deploy.snapshot = false does without)", err)
}

// CopyAhead copies a running instance and its dependencies, so that their next snapshot has little left to
// copy. It reports no error, because the snapshot would meet any error that matters.
func (s *Service) CopyAhead(ctx context.Context, r catalog.Resolved) {
	for _, member := range s.GroupOf(r).Members() {
		s.copyAhead(ctx, member)
	}
}

func (s *Service) copyAhead(ctx context.Context, r catalog.Resolved) {
	h, unpin := s.pin(r)
	defer unpin()
	if s.isInUse(h) && s.IsOnNode(r.Instance) {
		_ = s.withLocal(ctx, h, func(repo *snapshot.Repo) error {
			_, err := repo.Take(ctx, snapshot.CopyRequest{Dir: s.dir(r.Instance), Kind: snapshot.Ahead})
			s.sweep(ctx, r, repo) // Sweeping now saves the snapshot from doing so while the app is stopped.
			return err
		})
	}
}
