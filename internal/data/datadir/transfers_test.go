package datadir

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// waitsForBucket has try run once, while work is writing to the bucket or deleting from it. It checks that try waits for work.
func (n *node) waitsForBucket(work func() error, try func(context.Context) error) {
	n.t.Helper()
	var result error
	var tried atomic.Bool
	n.bucket.meanwhile = func(context.Context, string) {
		if !tried.Swap(true) {
			brief, cancel := context.WithTimeout(n.t.Context(), 200*time.Millisecond)
			defer cancel()
			result = try(brief)
		}
	}
	_ = work() // It may fail, if try has taken its directory away.
	check.Equal(n.t, "it waits", errors.Is(result, context.DeadlineExceeded), true)
}

func TestMoveWaitsForASweep(t *testing.T) {
	n := newNode(t)
	blog, id := n.withSnapshotInBucket()
	drop := func() error { _, err := n.Drop(t.Context(), blog, id); return err }
	n.waitsForBucket(drop, func(ctx context.Context) error { return n.Bind(ctx, blog.Instance, 2) })
}

// forgetDuring checks that the deletion of an instance's data waits for an upload, and then leaves nothing.
func (n *node) forgetDuring(r catalog.Resolved, upload func() error) {
	n.t.Helper()
	forget := func(ctx context.Context) error {
		return n.Forget(ctx, catalog.Tombstone{Instance: r.Name, ID: r.ID, Epoch: r.Epoch})
	}
	n.waitsForBucket(upload, forget)
	n.must(forget(n.t.Context()))
	check.Equal(n.t, "objects", n.filesIn(n.bucket.String()), nil)
}

func TestDeletionWaitsForTheUploadOfASnapshot(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	n.write(blog, "present")
	c, err := n.Snapshot(t.Context(), n.GroupOf(blog), snapshot.Manual)
	n.must(err)
	n.forgetDuring(blog, func() error { return n.Share(t.Context(), n.GroupOf(blog), c) })
}

func TestDeletionWaitsForTheUploadOfDataThatWasSetAside(t *testing.T) {
	o := takeOver(t, "unsent", "data.durable = true")
	o.lost.must(o.lost.Depart(t.Context(), o.before.Instance))
	o.lost.forgetDuring(o.after, func() error { return o.lost.service.salvager.salvageAll(t.Context()) })
}

func TestNothingIsWrittenToTheBucketForAnInstanceWhoseDataHasBeenDeleted(t *testing.T) {
	n := newNode(t)
	blog, _ := n.withSnapshotInBucket()
	h, unpin := n.service.Scheduler.pin(blog)
	defer unpin()
	n.must(n.Forget(t.Context(), catalog.Tombstone{Instance: blog.Name, ID: blog.ID}))
	failsWith(t, n.Snapshots.repos.withRemote(t.Context(), h, blog, func(*snapshot.Repo) error { return nil }), "removed meanwhile")
	check.Equal(t, "record", n.CopyState(blog.ID).ID, 0)
}

func TestVerificationLeavesNoRecordOfAnInstanceThatHasLeft(t *testing.T) {
	o := takeOver(t, "", replicated)
	o.lost.must(o.lost.Depart(t.Context(), o.before.Instance))
	_, err := o.lost.Verify(t.Context(), o.before)
	o.lost.must(err)
	check.Equal(t, "record", o.lost.CopyState(o.before.ID).ID, 0)
}
