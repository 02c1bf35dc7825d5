package datadir

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// withLocal calls use with the node's repo of an instance's snapshots, under the
// local lock. If use fails, the objects that it stored are deleted.
func (s *Service) withLocal(ctx context.Context, h *handle, use func(*snapshot.Repo) error) error {
	if err := h.local.lock(ctx); err != nil {
		return err
	}
	defer h.local.unlock()
	store := &tentative{Bucket: s.cfg.Snapshots}
	repo, err := snapshot.Open(ctx, store, h.id)
	if err != nil {
		return err
	}
	err = use(repo)
	err = errors.Join(err, store.end(ctx, err != nil))
	if errors.Is(err, syscall.ENOSPC) {
		err = errors.Join(err, repo.Reclaim(ctx))
	}
	return err
}

// withRemote calls use with the bucket's repo, claimed in this node's epoch. It returns
// [ErrOlder] instead if the bucket has newer data than the node's disk. use may add one
// copy or stream, which is then recorded as coming from this disk.
func (s *Service) withRemote(ctx context.Context, h *handle, r catalog.Resolved, use func(*snapshot.Repo) error) error {
	return s.withClaimed(ctx, h, r, func(repo *snapshot.Repo) error {
		if err := s.compare(ctx, r, repo); err != nil {
			return err
		}
		if s.ReplicaState(r.ID).Parked {
			return use(repo)
		}
		// Record the write first. Otherwise, after a crash, the new entry would seem to
		// come from a later state of the disk.
		err := s.commit(ctx, r.Instance, func(rec *record) { rec.Writing, rec.StreamingAt = repo.NextSeq(), time.Now().UTC() })
		if err != nil {
			return err
		}
		before := repo.Newest().ID
		err = use(repo)
		s.note(r.Instance, func(rec *record) {
			if repo.Newest().ID != before {
				s.noteEntry(rec, repo)
			}
			if err == nil { // A write that has failed may have landed all the same.
				rec.Writing = 0
			}
		})
		return err
	})
}

// withClaimed is withRemote without the comparison, for a caller that adds nothing to the data's history. If
// the bucket is a directory and use runs out of space, the objects that use stored are deleted.
func (s *Service) withClaimed(ctx context.Context, h *handle, r catalog.Resolved, use func(*snapshot.Repo) error) (err error) {
	if err := h.remote.lock(ctx); err != nil {
		return err
	}
	defer h.remote.unlock()
	store := s.cfg.Bucket
	if _, isDir := store.(reserving); isDir {
		undoable := &tentative{Bucket: store}
		defer func() { err = errors.Join(err, undoable.end(ctx, errors.Is(err, syscall.ENOSPC))) }()
		store = undoable
	}
	repo, err := snapshot.Open(ctx, store, h.id)
	if err != nil {
		return err
	}
	if err := repo.Claim(ctx, s.ReplicaState(r.ID).Epoch); err != nil {
		return err
	}
	return use(repo)
}

// sweep deletes the objects that a repo no longer needs. A failure is only
// logged, since no copy depends on a sweep.
func (s *Service) sweep(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo) {
	if err := repo.Sweep(ctx); err != nil && ctx.Err() == nil {
		s.cfg.Log.Warn("old copies were not deleted", "instance", r.Name, "error", err)
	}
}

// find returns the newest copy that matches.
func find(repo *snapshot.Repo, matches func(snapshot.Copy) bool) (snapshot.Copy, bool) {
	for _, c := range slices.Backward(repo.Copies()) {
		if matches(c) {
			return c, true
		}
	}
	return snapshot.Copy{}, false
}
