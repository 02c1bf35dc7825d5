package snapshot

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Reclaim frees all space that nothing restorable needs: an [Ahead] copy, and the pieces of any copy that
// a crash cut short. As with [Repo.Sweep], nothing else may be writing to the repo.
func (r *Repo) Reclaim(ctx context.Context) error {
	var ahead name.ID
	for _, c := range r.head.Copies {
		if c.Kind == Ahead {
			ahead = c.ID
		}
	}
	if err := r.Drop(ctx, ahead); err != nil { // Drop makes a sweep due even if there is no such copy.
		return err
	}
	return r.Sweep(ctx)
}
