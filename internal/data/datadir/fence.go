package datadir

import (
	"context"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// fenced is a bucket that deletes a chunk only if check passes just before.
//
// The head's epoch cannot protect chunks. They are named by their content, so an instance's next
// owner may come to need one that this node found unused, while this node is still sweeping.
type fenced struct {
	bucket.Bucket
	check func() error
}

// Delete implements [bucket.Bucket].
func (b fenced) Delete(ctx context.Context, key string) error {
	if snapshot.IsChunk(key) {
		if err := b.check(); err != nil {
			return err
		}
	}
	return b.Bucket.Delete(ctx, key)
}

// checkSoleWriter returns an error if another node may have begun to write an instance's copy, after a move or a failover.
func (rp *repos) checkSoleWriter(r catalog.Resolved) error {
	switch {
	case rp.records.CopyState(r.ID).MovingTo != 0:
		return snapshot.ErrSuperseded
	case rp.fence != nil:
		return rp.fence(r)
	}
	return nil
}
