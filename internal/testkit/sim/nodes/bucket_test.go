package nodes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

var (
	errFenced = errors.New("a later epoch has claimed the copy")
	errNoCopy = errors.New("the bucket should have a copy, and has none")
)

// contents is an instance's data.
type contents struct {
	writes   []int
	touched  name.Release   // touched is the latest release whose migration has begun on the data.
	migrated []name.Release // migrated lists the releases whose migrations have succeeded.
}

func (c contents) clone() contents {
	c.writes, c.migrated = slices.Clone(c.writes), slices.Clone(c.migrated)
	return c
}

// directory is an instance's data on a machine.
type directory struct {
	contents
	epoch         uint64 // the epoch in which the directory was created or restored
	changes, sent int    // changes counts the directory's changes, and sent counts those that the bucket has.
}

// head is the bucket's copy of an instance's data.
type head struct {
	contents
	epoch       uint64
	dataVersion rollout.DataVersion
	taken       time.Time // zero if there is no copy
}

// claim is the conditional write that comes before any use.
func (h *head) claim(epoch uint64) error {
	if epoch < h.epoch {
		return errFenced
	}
	h.epoch = epoch
	return nil
}

// upload copies a directory, if the node has it.
func (c *fakeData) upload(ctx context.Context, id name.ID, dataVersion rollout.DataVersion) error {
	var dir *directory
	var changes int
	next := head{dataVersion: dataVersion, taken: time.Now()}
	c.locked(func() {
		if copyState := c.copyStates[id]; c.dirs[id] != nil && !copyState.Parked {
			dir = c.dirs[id]
			next.contents = dir.clone()
			next.epoch = copyState.Epoch
			changes = dir.changes
		}
	})
	if dir == nil {
		return nil
	}
	return c.call(ctx, toBucket, "upload"+id.String(), func() error {
		h := c.bucket[id]
		err := h.claim(next.epoch)
		if err == nil && !next.taken.Before(h.taken) {
			*h, dir.sent = next, changes
		}
		return err
	})
}

// download replaces a directory with the bucket's copy.
func (c *fakeData) download(ctx context.Context, id name.ID) error {
	dir := &directory{epoch: c.CopyState(id).Epoch}
	err := c.call(ctx, toBucket, "download"+id.String(), func() error {
		h := c.bucket[id]
		dir.contents = h.clone()
		if h.taken.IsZero() {
			return errNoCopy
		}
		return h.claim(dir.epoch)
	})
	c.locked(func() {
		if err = errors.Join(err, c.alive.Err()); err == nil {
			c.dirs[id] = dir
			c.reached[restored]++
		}
	})
	return err
}
