package snapshot

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Reclaim frees all the room that nothing restorable needs: that of a copy made
// ahead, and the pieces of any that a crash cut short. It is as exclusive as [Repo.Sweep].
func (r *Repo) Reclaim(ctx context.Context) error {
	var ahead name.ID
	for _, c := range r.head.Copies {
		if c.Kind == Ahead {
			ahead = c.ID
		}
	}
	if err := r.Drop(ctx, ahead); err != nil { // Even if that drops nothing, it makes a sweep due.
		return err
	}
	return r.Sweep(ctx)
}
