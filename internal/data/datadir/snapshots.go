package datadir

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// maxManual is how many manual snapshots an instance may have on the node.
const maxManual = 100

// Snapshot copies a group to the node's repos, and returns the instance's own copy. Members
// that are awake are stopped for as long as it takes to copy what has just changed.
func (s *Service) Snapshot(ctx context.Context, g Group, kind snapshot.Kind) (snapshot.Copy, error) {
	for _, member := range g.Members() {
		s.copyAhead(ctx, member)
	}
	locks, err := s.Lock(ctx, g.Members())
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
func (s *Service) snapshotAtRest(ctx context.Context, r catalog.Resolved, kind snapshot.Kind, moment name.ID, orEmpty bool) (snapshot.Copy, error) {
	h, unlock, err := s.lockDir(ctx, r)
	if err != nil {
		return snapshot.Copy{}, err
	}
	defer unlock()
	if err := s.ensureLocal(ctx, h, r); err != nil {
		return snapshot.Copy{}, err
	}
	if !s.IsOnNode(r.Instance) {
		if !orEmpty {
			return snapshot.Copy{}, fault.Conflict.Errorf("%s has no data, as it has never run", r.Name)
		}
		if err := s.cfg.Workspace.MakeData(ctx, r); err != nil {
			return snapshot.Copy{}, err
		}
	}
	return s.snapshot(ctx, h, r, kind, moment)
}

func (s *Service) snapshot(ctx context.Context, h *handle, r catalog.Resolved, kind snapshot.Kind, moment name.ID) (c snapshot.Copy, _ error) {
	return c, s.withLocal(ctx, h, func(repo *snapshot.Repo) (err error) {
		manual := slices.DeleteFunc(repo.Copies(), func(c snapshot.Copy) bool { return c.Kind != snapshot.Manual })
		if kind == snapshot.Manual && len(manual) >= maxManual {
			return fault.Conflict.Errorf("%s has %d snapshots, which is the limit: `torpor data rm` deletes one", r.Name, maxManual)
		}
		s.sweep(ctx, r, repo)
		c, err = repo.Take(ctx, snapshot.CopyRequest{Dir: s.dir(r.Instance), Kind: kind, DataVersion: s.cfg.InstanceRollout(r.ID).PendingDataVersion(), FirstRunLaunch: moment})
		return err
	})
}

// Share copies a group's snapshot from the node to the bucket, for each member that replicates.
func (s *Service) Share(ctx context.Context, g Group, own snapshot.Copy) (err error) {
	for _, r := range g.Members() {
		if replicates(r) {
			err = errors.Join(err, s.share(ctx, r, own.FirstRunLaunch))
		}
	}
	return err
}

func (s *Service) share(ctx context.Context, r catalog.Resolved, moment name.ID) error {
	h, unpin := s.pin(r)
	defer unpin()
	return s.withLocal(ctx, h, func(local *snapshot.Repo) error {
		c, has := find(local, func(c snapshot.Copy) bool { return c.FirstRunLaunch == moment })
		if !has { // The instance has been parked since, which sent its snapshots.
			return nil
		}
		s.note(r.Instance, func(*record) {})
		return s.withClaimed(ctx, h, r, func(remote *snapshot.Repo) error { return remote.Import(ctx, local, c) })
	})
}

func isCopy(id name.ID) func(snapshot.Copy) bool {
	return func(c snapshot.Copy) bool { return c.ID == id }
}

// History is what can be restored of an instance.
type History struct {
	Copies  []Copy // oldest first
	Streams []snapshot.Stream
	// Unread is the error that kept the bucket's copies and streams from being listed, if any.
	Unread error
}

// Copy is a copy, and where it is.
type Copy struct {
	snapshot.Copy
	OnNode, InBucket bool
}

// Before returns the snapshot taken when the data was last swapped from the given
// release, or an earlier one, to a later one. The instance may have slept through the
// given release. The id is zero if no snapshot was taken then.
func (h History) Before(past name.Release) (id name.ID) {
	for _, c := range h.Copies {
		if c.Kind == snapshot.Swap && c.DataVersion.Newest() <= past && past < c.Next && c.DataVersion.Marker == 0 && !c.Undone {
			id = c.ID
		}
	}
	return id
}

// History lists an instance's copies and streams, on the node and in the bucket.
func (s *Service) History(ctx context.Context, r catalog.Resolved) (h History, _ error) {
	local, err := snapshot.Open(ctx, s.cfg.Snapshots, r.ID)
	if err != nil {
		return h, err
	}
	for _, c := range local.Copies() {
		h.Copies = append(h.Copies, Copy{Copy: c, OnNode: true})
	}
	if !s.usesBucket(r) {
		return h, nil
	}
	remote, err := snapshot.Open(ctx, s.cfg.Bucket, r.ID)
	h.Unread = err
	if err != nil {
		return h, nil //nolint:nilerr // The node's are still worth having.
	}
	for _, c := range remote.Copies() {
		if at := slices.IndexFunc(h.Copies, func(own Copy) bool { return own.ID == c.ID }); at >= 0 {
			h.Copies[at].InBucket, h.Copies[at].Undone = true, h.Copies[at].Undone || c.Undone
		} else {
			h.Copies = append(h.Copies, Copy{Copy: c, InBucket: true})
		}
	}
	slices.SortStableFunc(h.Copies, func(a, b Copy) int { return a.At.Compare(b.At) })
	h.Streams = remote.Streams()
	return h, nil
}

func (s *Service) usesBucket(r catalog.Resolved) bool {
	return replicates(r) || s.ReplicaState(r.ID).ID != 0
}

// locate returns a copy and the repo to read it from.
func (s *Service) locate(ctx context.Context, r catalog.Resolved, id name.ID) (*snapshot.Repo, snapshot.Copy, error) {
	repo, c, err := s.search(ctx, r, isCopy(id))
	if err == nil && repo == nil {
		err = fault.NotFound.Errorf("%s has no snapshot %s; `torpor data ls %[1]s` lists them", r.Name, id)
	}
	return repo, c, err
}

// search returns the newest copy that matches, and prefers the node's repo to
// the bucket's. The repo is nil if no copy matches.
func (s *Service) search(ctx context.Context, r catalog.Resolved, matches func(snapshot.Copy) bool) (*snapshot.Repo, snapshot.Copy, error) {
	for n, b := range []bucket.Bucket{s.cfg.Snapshots, s.cfg.Bucket} {
		if n > 0 && !s.usesBucket(r) {
			break
		}
		repo, err := snapshot.Open(ctx, b, r.ID)
		if err != nil {
			return nil, snapshot.Copy{}, err
		}
		if c, has := find(repo, matches); has {
			return repo, c, nil
		}
	}
	return nil, snapshot.Copy{}, nil
}

// Differences returns the paths of the files that differ between two copies.
func (s *Service) Differences(ctx context.Context, r catalog.Resolved, one, other name.ID) ([]string, error) {
	from, before, err := s.locate(ctx, r, one)
	if err != nil {
		return nil, err
	}
	to, after, err := s.locate(ctx, r, other)
	if err != nil {
		return nil, err
	}
	return snapshot.Changes(ctx, from, before, to, after)
}

// Drop deletes a snapshot from the node and the bucket, along with the snapshots
// that the instance's dependencies got at the same moment.
func (s *Service) Drop(ctx context.Context, r catalog.Resolved, id name.ID) (snapshot.Copy, error) {
	c, err := s.drop(ctx, r, id)
	if err != nil {
		return c, err
	}
	return c, s.dropFromDependencies(ctx, s.GroupOf(r, c.DataVersion.Good.Release, c.Next), c.FirstRunLaunch)
}

func (s *Service) drop(ctx context.Context, r catalog.Resolved, id name.ID) (snapshot.Copy, error) {
	_, c, err := s.locate(ctx, r, id)
	if err != nil {
		return c, err
	}
	if c.Kind == snapshot.Asleep || c.Kind == snapshot.Interval {
		return c, fault.Conflict.Errorf("%s is one of the copies that replication rests on, and goes by itself", id)
	}
	h, unpin := s.pin(r)
	defer unpin()
	drop := func(repo *snapshot.Repo) error {
		if _, has := find(repo, isCopy(id)); !has {
			return nil
		}
		if err := repo.Drop(ctx, id); err != nil {
			return err
		}
		return repo.Sweep(ctx)
	}
	if s.usesBucket(r) {
		if err := s.withClaimed(ctx, h, r, drop); err != nil {
			return c, fmt.Errorf("delete %s: %w", id, err)
		}
	}
	return c, s.withLocal(ctx, h, drop)
}

// Forget deletes all the data of an instance that has been removed: its directory, any that were set aside, and every copy.
func (s *Service) Forget(ctx context.Context, l catalog.Tombstone) error {
	h, unlock, err := s.lockDir(ctx, catalog.Resolved{Instance: &catalog.Instance{Name: l.Instance, ID: l.ID}})
	if err != nil {
		return err
	}
	defer unlock()
	s.change(h, func() { h.needsSync = false })
	if err := s.cfg.Workspace.DeleteData(l.Instance, l.ID); err != nil {
		return err
	}
	s.setContents(l.ID, journal.NoFiles)
	if err := snapshot.Delete(ctx, s.cfg.Snapshots, l.ID); err != nil || s.ReplicaState(l.ID).ID == 0 && l.Epoch == 0 {
		return err
	}
	if err := snapshot.Delete(ctx, s.cfg.Bucket, l.ID); err != nil {
		return err
	}
	return s.forgetRecord(l.ID)
}
