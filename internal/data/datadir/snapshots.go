package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// maxManual is how many manual snapshots an instance may have on the node.
const maxManual = 100

// Snapshots takes, lists and deletes snapshots.
type Snapshots struct {
	records         *Records
	repos           *repos
	syncer          *syncer
	scheduler       *Scheduler
	groups          *Groups
	workspace       *workspace.Workspace
	instanceRollout func(name.ID) rollout.InstanceState
	log             *slog.Logger
}

// Snapshot copies a group to the node's repos, and returns the instance's own copy. Members
// that are awake are stopped for as long as it takes to copy what has just changed.
func (s *Snapshots) Snapshot(ctx context.Context, g Group, kind snapshot.Kind) (snapshot.Copy, error) {
	for _, member := range g.Members() {
		s.copyAhead(ctx, member)
	}
	locks, err := s.groups.Lock(ctx, g.Members())
	if err != nil {
		return snapshot.Copy{}, err
	}
	defer locks.Unlock()
	moment := name.NewID()
	if err := s.snapshotDependencies(ctx, g, kind, moment); err != nil {
		return snapshot.Copy{}, err
	}
	c, err := s.snapshotAtRest(ctx, g.Own, kind, moment, false)
	if err != nil {
		s.abandon(ctx, g, moment)
	}
	return c, err
}

// snapshotAtRest snapshots a locked instance. An instance that has never run
// gets an empty snapshot with orEmpty, and otherwise an error.
func (s *Snapshots) snapshotAtRest(ctx context.Context, r catalog.Resolved, kind snapshot.Kind, moment name.ID, orEmpty bool) (snapshot.Copy, error) {
	h, unlock, err := s.scheduler.lockDir(ctx, r)
	if err != nil {
		return snapshot.Copy{}, err
	}
	defer unlock()
	if err := s.syncer.ensureLocal(ctx, h, r); err != nil {
		return snapshot.Copy{}, err
	}
	if !s.records.IsOnNode(r.Instance) {
		if !orEmpty {
			return snapshot.Copy{}, fault.Conflict.Errorf("%s has no data, as it has never run", r.Name)
		}
		if err := s.workspace.MakeData(ctx, r); err != nil {
			return snapshot.Copy{}, err
		}
	}
	return s.snapshot(ctx, h, r, kind, moment)
}

func (s *Snapshots) snapshot(ctx context.Context, h *handle, r catalog.Resolved, kind snapshot.Kind, moment name.ID) (c snapshot.Copy, _ error) {
	return c, s.repos.withLocal(ctx, h, func(repo *snapshot.Repo) (err error) {
		manual := slices.DeleteFunc(repo.Copies(), func(c snapshot.Copy) bool { return c.Kind != snapshot.Manual })
		if kind == snapshot.Manual && len(manual) >= maxManual {
			return fault.Conflict.Errorf("%s has %d snapshots, which is the limit: `torpor data rm` deletes one", r.Name, maxManual)
		}
		s.repos.sweep(ctx, r, repo)
		c, err = repo.Take(ctx, snapshot.CopyRequest{Dir: s.records.dir(r.Instance), Kind: kind, DataVersion: s.instanceRollout(r.ID).PendingDataVersion(), FirstRunLaunch: moment})
		return err
	})
}

// Share copies a group's snapshot from the node to the bucket, for each member that replicates.
func (s *Snapshots) Share(ctx context.Context, g Group, own snapshot.Copy) (err error) {
	for _, r := range g.Members() {
		if replicates(r) {
			err = errors.Join(err, s.share(ctx, r, own.FirstRunLaunch))
		}
	}
	return err
}

func (s *Snapshots) share(ctx context.Context, r catalog.Resolved, moment name.ID) error {
	h, unpin := s.scheduler.pin(r)
	defer unpin()
	return s.repos.withLocal(ctx, h, func(local *snapshot.Repo) error {
		c, has := find(local, func(c snapshot.Copy) bool { return c.FirstRunLaunch == moment })
		if !has { // The instance has been parked since, which sent its snapshots.
			return nil
		}
		s.records.note(r.Instance, func(*record) {})
		return s.repos.withClaimed(ctx, h, r, func(remote *snapshot.Repo) error { return remote.Import(ctx, local, c) })
	})
}

// The snapshots that a group's members get at one moment share an id, in
// [snapshot.Copy.FirstRunLaunch]. For a swap, the id is that of the first run's launch.
// The instance's own snapshot is taken last, so if it exists they all do.

// Needed is the kind of a dependency's snapshot from before a swap of its dependent. It differs from
// [snapshot.Swap] so that the dependency's own swaps, and retries, do not push it out of retention.
const Needed snapshot.Kind = "needed"

// snapshotDependencies snapshots a group's dependencies, which must be locked.
// After an error none of the snapshots is kept.
func (s *Snapshots) snapshotDependencies(ctx context.Context, g Group, kind snapshot.Kind, moment name.ID) error {
	for _, r := range g.Dependencies {
		if _, err := s.snapshotAtRest(ctx, r, kind, moment, true); err != nil {
			s.abandon(ctx, g, moment)
			return fmt.Errorf("copy its dependency %s: %w", r.Name, err)
		}
	}
	return nil
}

// abandon deletes the dependencies' part of a snapshot that could not be finished.
func (s *Snapshots) abandon(ctx context.Context, g Group, moment name.ID) {
	if err := s.dropFromDependencies(context.WithoutCancel(ctx), g, moment); err != nil {
		s.log.Warn("part of an unfinished snapshot remains: `torpor data rm` deletes it", "instance", g.Own.Name, "error", err)
	}
}

// snapshotSwap takes the group's snapshots for a first run, unless another launch of that
// run has taken them. The instance's dependencies are stopped meanwhile.
func (s *Snapshots) snapshotSwap(ctx context.Context, h *handle, r catalog.Resolved, firstRun name.ID) error {
	if !s.records.IsOnNode(r.Instance) {
		return nil
	}
	dataVersion := s.instanceRollout(r.ID).DataVersion()
	err := s.repos.withLocal(ctx, h, func(repo *snapshot.Repo) error {
		if _, taken := find(repo, func(c snapshot.Copy) bool { return c.FirstRunLaunch == firstRun }); taken {
			return nil
		}
		g, kind := s.groups.GroupOf(r, dataVersion.Good.Release), Needed
		if dataVersion.Marker != 0 { // An earlier first run has failed, and the snapshots from before that run must stay.
			kind = snapshot.Swap
		}
		locks, err := s.groups.Lock(ctx, g.Dependencies)
		if err != nil {
			return err
		}
		defer locks.Unlock()
		incomplete := s.snapshotDependencies(ctx, g, kind, firstRun)
		if incomplete != nil && !errors.Is(incomplete, os.ErrPermission) {
			return incomplete
		}
		s.repos.sweep(ctx, r, repo)
		_, err = repo.Take(ctx, snapshot.CopyRequest{Dir: s.records.dir(r.Instance), Kind: snapshot.Swap, DataVersion: dataVersion, FirstRunLaunch: firstRun, Next: r.Release.Number})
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
		s.log.Warn("the snapshot before a swap failed; the swap continues without it", "instance", r.Name, "error", err)
		return nil
	}
	return fmt.Errorf("its data could not be snapshotted first: %w (deploy.snapshot = false skips the snapshot)", err)
}

// CopyAhead copies a running instance and its dependencies, so that their next snapshot has little left to
// copy. It reports no error, because the snapshot would meet any error that matters.
func (s *Snapshots) CopyAhead(ctx context.Context, r catalog.Resolved) {
	for _, member := range s.groups.GroupOf(r).Members() {
		s.copyAhead(ctx, member)
	}
}

func (s *Snapshots) copyAhead(ctx context.Context, r catalog.Resolved) {
	h, unpin := s.scheduler.pin(r)
	defer unpin()
	if s.records.isInUse(h) && s.records.IsOnNode(r.Instance) {
		_ = s.repos.withLocal(ctx, h, func(repo *snapshot.Repo) error {
			_, err := repo.Take(ctx, snapshot.CopyRequest{Dir: s.records.dir(r.Instance), Kind: snapshot.Ahead})
			s.repos.sweep(ctx, r, repo) // Sweeping now saves the snapshot from doing so while the app is stopped.
			return err
		})
	}
}
