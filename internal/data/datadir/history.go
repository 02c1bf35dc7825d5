package datadir

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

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
func (s *Snapshots) History(ctx context.Context, r catalog.Resolved) (h History, _ error) {
	local, err := snapshot.Open(ctx, s.repos.local, r.ID)
	if err != nil {
		return h, err
	}
	for _, c := range local.Copies() {
		h.Copies = append(h.Copies, Copy{Copy: c, OnNode: true})
	}
	if !s.records.usesBucket(r) {
		return h, nil
	}
	remote, err := snapshot.Open(ctx, s.repos.remote, r.ID)
	var aside *snapshot.Repo
	if err == nil {
		aside, err = snapshot.OpenAside(ctx, s.repos.remote, r.ID)
	}
	h.Unread = err
	if err != nil {
		return h, nil //nolint:nilerr // The node's are still worth having.
	}
	for _, c := range slices.Concat(remote.Copies(), aside.Copies()) {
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

// Differences returns the paths of the files that differ between two copies.
func (s *Snapshots) Differences(ctx context.Context, r catalog.Resolved, one, other name.ID) (paths []string, _ error) {
	err := s.repos.read(ctx, r, one, func(from *snapshot.Repo, before snapshot.Copy) error {
		return s.repos.read(ctx, r, other, func(to *snapshot.Repo, after snapshot.Copy) (err error) {
			paths, err = snapshot.Changes(ctx, from, before, to, after)
			return err
		})
	})
	return paths, err
}

// Drop deletes a snapshot from the node and the bucket, along with the snapshots
// that the instance's dependencies got at the same moment.
func (s *Snapshots) Drop(ctx context.Context, r catalog.Resolved, id name.ID) (snapshot.Copy, error) {
	c, err := s.drop(ctx, r, id)
	if err != nil {
		return c, err
	}
	return c, s.dropFromDependencies(ctx, s.groups.GroupOf(r, c.DataVersion.Good.Release, c.Next), c.FirstRunLaunch)
}

func (s *Snapshots) drop(ctx context.Context, r catalog.Resolved, id name.ID) (snapshot.Copy, error) {
	_, c, err := s.repos.locate(ctx, r, id)
	if err != nil {
		return c, err
	}
	if c.Kind == snapshot.Asleep || c.Kind == snapshot.Interval {
		return c, fault.Conflict.Errorf("%s is a copy that replication depends on, so it cannot be deleted; it expires automatically", id)
	}
	if c.Kind == snapshot.Aside {
		return c, s.repos.dropAside(ctx, r.ID, id)
	}
	h, unpin := s.scheduler.pin(r)
	defer unpin()
	drop := func(repo *snapshot.Repo) error {
		if _, has := find(repo, isCopy(id)); !has {
			return nil
		}
		if err := repo.Drop(ctx, id); err != nil {
			return err
		}
		s.repos.sweep(ctx, r, repo)
		return nil
	}
	if s.records.usesBucket(r) {
		if err := s.repos.withClaimed(ctx, h, r, drop); err != nil {
			return c, fmt.Errorf("delete %s: %w", id, err)
		}
	}
	return c, s.repos.withLocal(ctx, h, drop)
}

func (s *Snapshots) dropFromDependencies(ctx context.Context, g Group, moment name.ID) (err error) {
	for _, r := range g.Dependencies {
		id, failure := s.repos.snapshotOf(ctx, r, moment)
		if id != 0 {
			_, failure = s.drop(ctx, r, id)
		}
		err = errors.Join(err, failure)
	}
	return err
}
