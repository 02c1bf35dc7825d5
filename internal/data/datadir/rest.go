package datadir

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/data/snapshot"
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

// run is the background task of an instance that nothing uses. It copies the
// directory to the bucket, and parks the instance if that is due.
func (s *Service) rest(ctx, _ context.Context, h *handle) {
	if lock(s.slots).lock(ctx) != nil {
		return
	}
	defer lock(s.slots).unlock()
	r := s.resolvedOf(h)
	if err := s.copyOrPark(ctx, h, r); err != nil && ctx.Err() == nil {
		s.fail(r.Instance, err)
	}
}

func (s *Service) copyOrPark(ctx context.Context, h *handle, r catalog.Resolved) error {
	replicaState := s.ReplicaState(h.id)
	installed, exists := s.installed(replicaState)
	replicated := replicates(r) || exists && replicates(installed)
	switch {
	case replicaState.Bound != 0, replicaState.Parked && replicaState.Bucket == s.Bucket(), !replicaState.Parked && !replicated:
		return nil
	case replicaState.Parked:
		return s.check(ctx, h, r)
	case !s.IsOnNode(r.Instance) || s.hasLostFiles(r.Instance):
		return s.checkLost(ctx, h, r)
	}
	if err := s.checkAtRest(ctx, h, r); err != nil {
		return err
	}
	replicaState = s.ReplicaState(h.id)
	if parkAt := parkTime(replicaState, installed); exists && !parkAt.IsZero() && !parkAt.After(time.Now()) && !s.isEnding() {
		return s.park(ctx, h, installed)
	}
	if replicaState.Dirty {
		return s.copyWhole(ctx, h, r, false)
	}
	return nil
}

// checkLost checks the bucket's copy of a sleeping instance whose directory is
// missing or empty. The next wake does the restore.
func (s *Service) checkLost(ctx context.Context, h *handle, r catalog.Resolved) error {
	if !s.ReplicaState(h.id).Dirty {
		if err := s.check(ctx, h, r); err != nil && !errors.Is(err, ErrOlder) {
			return err
		}
	}
	if s.ReplicaState(h.id).Dirty {
		return fmt.Errorf("%s is missing or empty; the next wake restores it", s.dir(r.Instance))
	}
	s.note(r.Instance, func(rec *record) {
		rec.clearError()
		rec.Bucket = s.Bucket()
		rec.age = unchecked
		rec.checkedAtRest = true
	})
	return nil
}

// checkAtRest compares a sleeping instance with the bucket, if a comparison is still
// needed, and restores the bucket's data if that data is newer.
func (s *Service) checkAtRest(ctx context.Context, h *handle, r catalog.Resolved) error {
	replicaState := s.ReplicaState(h.id)
	bucketChanged := replicaState.Bucket != s.Bucket()
	if known := s.knownAge(r); !bucketChanged && (known == same || known == newer) {
		return nil
	}
	err := s.check(ctx, h, r)
	if ctx.Err() == nil {
		s.note(r.Instance, func(rec *record) { rec.checkedAtRest = true })
	}
	switch {
	case errors.Is(err, ErrOlder) && !s.isInUse(h): // A launch that starts now finds the disk older, and waits for this task.
		return s.restoreLatest(ctx, h, r, true)
	case err == nil && s.ReplicaState(h.id).Bucket != s.Bucket():
		s.note(r.Instance, func(rec *record) { rec.Dirty = true })
	case err == nil && !s.ReplicaState(h.id).Dirty:
		s.note(r.Instance, (*record).clearError)
	case err != nil && !bucketChanged && !replicaState.Dirty && !errors.Is(err, ErrOlder):
		return nil // The copy has been seen in this bucket before, and the first wake checks again.
	}
	return err
}

func (s *Service) isEnding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ending
}

// fail records and reports an error, and returns how long to wait before trying again.
func (s *Service) fail(i *catalog.Instance, err error) (pause time.Duration) {
	s.note(i, func(rec *record) {
		if rec.failures == 0 {
			s.cfg.Log.Warn("an instance's copy in the bucket is falling behind", "instance", i.Name, "error", err)
		}
		pause = backoff.Nth(rec.failures, minRetry, maxRetry)
		rec.err = err
		rec.failures = rec.failures + 1
		rec.retryAt = time.Now().Add(pause)
	})
	s.reportError(i)
	return pause
}

// clearError records that the copy is healthy, so that the next error is reported as new.
func (rec *record) clearError() {
	rec.clearFailures()
	rec.reported = false
}

// clearFailures forgets what [Records.fail] has noted.
func (rec *record) clearFailures() {
	rec.err = nil
	rec.failures = 0
	rec.retryAt = time.Time{}
}

// copyWhole copies an unused directory to the bucket. ctx must end before anything begins to use the directory.
func (s *Service) copyWhole(ctx context.Context, h *handle, r catalog.Resolved, verify bool) error {
	request := snapshot.CopyRequest{Dir: s.dir(r.Instance), Kind: snapshot.Asleep, DataVersion: s.cfg.InstanceRollout(r.ID).PendingDataVersion()}
	request.Afresh = s.ReplicaState(r.ID).Damaged
	return s.withRemote(ctx, h, r, func(repo *snapshot.Repo) error {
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
		s.note(r.Instance, func(rec *record) {
			rec.Damaged = rec.Damaged && !request.Afresh
			rec.CopiedAt, rec.Dirty = c.At, ctx.Err() != nil || rec.Damaged
			s.noteEntry(rec, repo)
			rec.clearError()
		})
		s.sweep(ctx, r, repo)
		return nil
	})
}

// copyBriefly tries for a short time to copy a directory that has just been
// replaced. The caller has the directory to itself.
func (s *Service) copyBriefly(ctx context.Context, h *handle, r catalog.Resolved) {
	ctx, cancel := context.WithTimeout(ctx, briefCopy)
	defer cancel()
	if err := s.copyWhole(ctx, h, r, false); err != nil {
		s.fail(r.Instance, err)
	}
}

// park deletes an instance's directory, after sending the data and its
// snapshots to the bucket and reading them back.
func (s *Service) park(ctx context.Context, h *handle, r catalog.Resolved) error {
	if err := s.copyWhole(ctx, h, r, true); err != nil {
		return err
	}
	if err := s.sendSnapshots(ctx, h, r); err != nil {
		return err
	}
	// A launch that starts now either has cancelled ctx, or finds the instance parked and waits for this task.
	parked := false
	err := s.commit(ctx, r.Instance, func(rec *record) { parked = ctx.Err() == nil; rec.Parked = parked })
	if err != nil || !parked {
		s.note(r.Instance, func(rec *record) { rec.Parked = false })
		return errors.Join(err, s.cfg.Journal.Flush(context.WithoutCancel(ctx)))
	}
	if err := s.dropDir(context.WithoutCancel(ctx), r); err != nil {
		return fmt.Errorf("drop the node's copy: %w", err)
	}
	s.note(r.Instance, func(*record) {}, event(r.Instance, lifecycle.Parked, "its data is now only in the bucket"))
	return nil
}

func (s *Service) dropDir(ctx context.Context, r catalog.Resolved) error {
	seed, err := s.cfg.Workspace.DropData(ctx, r)
	return errors.Join(err, s.cfg.Workspace.RemoveSeed(r.Name.App(), seed))
}

// sendSnapshots transfers the node's snapshots of an instance to the bucket, and deletes them from the node.
func (s *Service) sendSnapshots(ctx context.Context, h *handle, r catalog.Resolved) error {
	return s.withLocal(ctx, h, func(local *snapshot.Repo) error {
		if !local.Exists() {
			return nil
		}
		err := s.withRemote(ctx, h, r, func(remote *snapshot.Repo) error {
			for _, c := range local.Copies() {
				if c.Kind == snapshot.Export {
					continue
				}
				if err := remote.Import(ctx, local, c); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		return snapshot.Delete(context.WithoutCancel(ctx), s.cfg.Snapshots, h.id)
	})
}

// parkTime returns when a sleeping instance is to be parked, or zero for never.
func parkTime(c journal.ReplicaState, installed catalog.Resolved) time.Time {
	if installed.Release == nil || c.Parked || installed.Release.Manifest.Data.ParkAfter == manifest.Never {
		return time.Time{}
	}
	return c.IdleFrom.Add(installed.Release.Manifest.Data.ParkAfter.Std())
}
