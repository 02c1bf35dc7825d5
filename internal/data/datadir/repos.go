package datadir

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// repos gives access to an instance's two repos: the local one on the node, for snapshots,
// and the remote one in the bucket. A writer holds the handle's lock of the same name.
type repos struct {
	records *Records
	fence   func(catalog.Resolved) error // see [Config.Fence]
	log     *slog.Logger

	local, remote bucket.Bucket
}

// withLocal calls use with the node's repo of an instance's snapshots, under the
// local lock. If use fails, the objects that it stored are deleted.
func (rp *repos) withLocal(ctx context.Context, h *handle, use func(*snapshot.Repo) error) error {
	if err := h.local.lock(ctx); err != nil {
		return err
	}
	defer h.local.unlock()
	store := &tentative{Bucket: rp.local}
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
func (rp *repos) withRemote(ctx context.Context, h *handle, r catalog.Resolved, use func(*snapshot.Repo) error) error {
	return rp.withClaimed(ctx, h, r, func(repo *snapshot.Repo) error {
		if err := rp.compare(ctx, r, repo); err != nil {
			return err
		}
		if rp.records.CopyState(r.ID).Parked {
			return use(repo)
		}
		// Record the write first. Otherwise, after a crash, the new entry would seem to
		// come from a later state of the disk.
		err := rp.records.commit(ctx, r.Instance, func(rec *record) { rec.Writing, rec.StreamingAt = repo.NextSeq(), time.Now().UTC() })
		if err != nil {
			return err
		}
		before := repo.Newest().ID
		err = use(repo)
		rp.records.note(r.Instance, func(rec *record) {
			if repo.Newest().ID != before {
				rp.records.noteEntry(rec, repo)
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
func (rp *repos) withClaimed(ctx context.Context, h *handle, r catalog.Resolved, use func(*snapshot.Repo) error) (err error) {
	if err := h.remote.lock(ctx); err != nil {
		return err
	}
	defer h.remote.unlock()
	if h.isDeleted {
		return fault.Conflict.Errorf("%s has been removed meanwhile", r.Name)
	}
	var store bucket.Bucket = fenced{Bucket: rp.remote, check: func() error { return rp.checkSoleWriter(r) }}
	if _, isDir := rp.remote.(reserving); isDir {
		undoable := &tentative{Bucket: store}
		defer func() { err = errors.Join(err, undoable.end(ctx, errors.Is(err, syscall.ENOSPC))) }()
		store = undoable
	}
	repo, err := snapshot.Open(ctx, store, h.id)
	if err != nil {
		return err
	}
	if err := repo.Claim(ctx, rp.records.CopyState(r.ID).Epoch); err != nil {
		return err
	}
	return use(repo)
}

// sweep deletes the objects that a repo no longer needs. A failure is only
// logged, since no copy depends on a sweep.
func (rp *repos) sweep(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo) {
	if err := repo.Sweep(ctx); err != nil && ctx.Err() == nil {
		rp.log.Warn("old copies were not deleted", "instance", r.Name, "error", err)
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

// seemsCopied reports whether the bucket has data for an instance that the journal has never seen run, as when
// the journal comes from a backup. An unreachable bucket counts as empty, so that a new instance can start.
func (rp *repos) seemsCopied(ctx context.Context, r catalog.Resolved) bool {
	ctx, cancel := context.WithTimeout(ctx, briefCopy)
	defer cancel()
	repo, err := snapshot.Open(ctx, rp.remote, r.ID)
	return err == nil && repo.Exists() || errors.Is(err, snapshot.ErrDamaged)
}

// sendSnapshots transfers the node's snapshots of an instance to the bucket, and deletes them from the node.
func (rp *repos) sendSnapshots(ctx context.Context, h *handle, r catalog.Resolved) error {
	return rp.withLocal(ctx, h, func(local *snapshot.Repo) error {
		if !local.Exists() {
			return nil
		}
		err := rp.withRemote(ctx, h, r, func(remote *snapshot.Repo) error {
			for _, c := range local.Copies() {
				if c.IsSpent(time.Now()) {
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
		return snapshot.Delete(context.WithoutCancel(ctx), rp.local, h.id)
	})
}

// copySwapSnapshots gives the bucket the snapshots from before swaps, so that a rollback can restore
// the data after a failover. A failure is only logged, since the next sleep tries again.
func (rp *repos) copySwapSnapshots(ctx context.Context, h *handle, r catalog.Resolved) {
	err := rp.withLocal(ctx, h, func(local *snapshot.Repo) error {
		swaps := slices.DeleteFunc(local.Copies(), func(c snapshot.Copy) bool { return c.Kind != snapshot.Swap && c.Kind != Needed })
		if len(swaps) == 0 {
			return nil
		}
		return rp.withClaimed(ctx, h, r, func(remote *snapshot.Repo) (err error) {
			for _, c := range swaps {
				if _, has := find(remote, isCopy(c.ID)); !has {
					err = errors.Join(err, remote.Import(ctx, local, c))
				}
			}
			return err
		})
	})
	if err != nil && ctx.Err() == nil {
		rp.log.Warn("a snapshot from before a deploy is only on this node", "instance", r.Name, "error", err)
	}
}

func isCopy(id name.ID) func(snapshot.Copy) bool {
	return func(c snapshot.Copy) bool { return c.ID == id }
}

// locate returns a copy and the repo to read it from.
func (rp *repos) locate(ctx context.Context, r catalog.Resolved, id name.ID) (*snapshot.Repo, snapshot.Copy, error) {
	repo, c, err := rp.search(ctx, r, isCopy(id))
	has := repo != nil
	if err == nil && !has && rp.records.usesBucket(r) {
		if repo, err = snapshot.OpenAside(ctx, rp.remote, r.ID); err == nil {
			c, has = find(repo, isCopy(id))
		}
	}
	if err == nil && !has {
		err = fault.NotFound.Errorf("%s has no snapshot %s; `torpor data ls %[1]s` lists them", r.Name, id)
	}
	return repo, c, err
}

// dropAside deletes a copy of data that was set aside.
func (rp *repos) dropAside(ctx context.Context, instance, id name.ID) error {
	repo, err := snapshot.OpenAside(ctx, rp.remote, instance)
	if err == nil {
		err = repo.Drop(ctx, id)
	}
	if err != nil {
		return err
	}
	return repo.Sweep(ctx)
}

// read calls use with a copy and the repo to read it from. Readers take no lock, so parking or a move may
// delete the node's snapshots while use reads one. Both send the snapshots to the bucket first. So if use
// finds a piece missing, read calls it again with the bucket's copy.
func (rp *repos) read(ctx context.Context, r catalog.Resolved, id name.ID, use func(*snapshot.Repo, snapshot.Copy) error) error {
	repo, c, err := rp.locate(ctx, r, id)
	if err != nil {
		return err
	}
	err = use(repo, c)
	if !errors.Is(err, snapshot.ErrDamaged) || !rp.records.usesBucket(r) {
		return err
	}
	remote, openErr := snapshot.Open(ctx, rp.remote, r.ID)
	if openErr != nil {
		return errors.Join(err, openErr)
	}
	if c, has := find(remote, isCopy(id)); has {
		return use(remote, c)
	}
	return err
}

// search returns the newest copy that matches, and prefers the node's repo to
// the bucket's. The repo is nil if no copy matches.
func (rp *repos) search(ctx context.Context, r catalog.Resolved, matches func(snapshot.Copy) bool) (*snapshot.Repo, snapshot.Copy, error) {
	for n, b := range []bucket.Bucket{rp.local, rp.remote} {
		if n > 0 && !rp.records.usesBucket(r) {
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

// snapshotOf returns the snapshot that an instance got at a moment, or zero if it has none.
func (rp *repos) snapshotOf(ctx context.Context, r catalog.Resolved, moment name.ID) (name.ID, error) {
	if moment == 0 {
		return 0, nil
	}
	_, c, err := rp.search(ctx, r, func(c snapshot.Copy) bool { return c.FirstRunLaunch == moment })
	return c.ID, err
}
