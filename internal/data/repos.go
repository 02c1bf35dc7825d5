package data

import (
	"context"
	"slices"

	"github.com/torpor-host/torpor/internal/backup"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/stream"
)

// withLocal gives use the node's repo of an instance's snapshots.
func (s *Service) withLocal(ctx context.Context, k *keeper, use func(*backup.Repo) error) error {
	if err := k.local.take(ctx); err != nil {
		return err
	}
	defer k.local.release()
	repo, err := backup.Open(ctx, s.cfg.Snapshots, k.id)
	if err != nil {
		return err
	}
	return use(repo)
}

// withRemote gives use the bucket's repo, in the epoch of this node's custody.
func (s *Service) withRemote(ctx context.Context, k *keeper, r catalog.Resolved, use func(*backup.Repo) error) error {
	if err := k.remote.take(ctx); err != nil {
		return err
	}
	defer k.remote.release()
	repo, err := backup.Open(ctx, s.cfg.Bucket, k.id)
	if err != nil {
		return err
	}
	if err := repo.Claim(ctx, s.Custody(r.ID).Epoch); err != nil {
		return err
	}
	return use(repo)
}

func (s *Service) placeOf(remote *backup.Repo, of backup.Stream) stream.Place {
	return stream.Place{Bucket: s.cfg.Bucket, Prefix: remote.StreamPrefix(of), ChunkPrefix: remote.ChunkPrefix()}
}

// sweep frees the room of what a repo has dropped. No copy depends on its success.
func (s *Service) sweep(ctx context.Context, r catalog.Resolved, repo *backup.Repo) {
	if err := repo.Sweep(ctx); err != nil && ctx.Err() == nil {
		s.cfg.Log.Warn("old copies were not deleted", "instance", r.Name, "error", err)
	}
}

// find returns the newest copy that matches.
func find(repo *backup.Repo, matches func(backup.Copy) bool) (backup.Copy, bool) {
	for _, c := range slices.Backward(repo.Copies()) {
		if matches(c) {
			return c, true
		}
	}
	return backup.Copy{}, false
}
