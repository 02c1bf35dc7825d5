package datadir

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// fencePoll is how often the fence is checked again while a deletion is slow.
const fencePoll = 100 * time.Millisecond

var errMoving = errors.New("the instance is moving to another node")

// fenced is a bucket that deletes a chunk only while check passes.
//
// The head's epoch cannot protect chunks. They are named by their content, so an instance's next
// owner may come to need one that this node found unused, while this node is still sweeping.
type fenced struct {
	bucket.Bucket
	check func() error
}

// Delete implements [bucket.Bucket].
func (b fenced) Delete(ctx context.Context, key string) error {
	if !snapshot.IsChunk(key) {
		return b.Bucket.Delete(ctx, key)
	}
	if err := b.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { // The bucket must not go on retrying once the check would fail.
		for wait.For(ctx, fencePoll) == nil {
			if err := b.check(); err != nil {
				cancel(err)
			}
		}
	}()
	if err := b.Bucket.Delete(ctx, key); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// checkSoleWriter returns an error if another node may have begun to write an instance's copy, after a move or a failover.
func (rp *repos) checkSoleWriter(r catalog.Resolved) error {
	switch {
	case rp.records.CopyState(r.ID).MovingTo != 0:
		return errMoving
	case rp.fence != nil:
		return rp.fence(r)
	}
	return nil
}
