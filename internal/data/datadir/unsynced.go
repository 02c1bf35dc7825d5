package datadir

import (
	"cmp"
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// A durable response promises that a write is in the bucket, but the app may not have synced it to the node's own
// disk. After a loss of power the disk can therefore be behind the bucket, and going on from the disk would overwrite
// acknowledged writes. So the journal records in which boot such writes were made, until the directory has been
// synced. If a later boot finds that record, the bucket's data counts as the newer.

// noteUnsynced records durably that a running instance is about to have writes acknowledged.
func (rs *Records) noteUnsynced(ctx context.Context, id name.ID) error {
	rs.mu.Lock()
	h, rec := rs.handles[id], rs.byID[id]
	if h == nil || rec == nil {
		rs.mu.Unlock()
		return nil
	}
	rs.noteLocked(h.r.Instance, func(rec *record) {
		rec.UnsyncedBoot, rec.UnsyncedFrom = rs.boot, cmp.Or(rec.UnsyncedFrom, h.usedFrom.UTC())
	})
	rs.mu.Unlock()
	return rs.journal.Flush(ctx)
}

// syncToDisk makes an unused directory durable on the node, if acknowledged writes
// may be missing from the disk. ctx must end before anything begins to use the directory.
func (rs *Records) syncToDisk(ctx context.Context, r catalog.Resolved) {
	switch c := rs.CopyState(r.ID); {
	case rs.wentDownUnsynced(c): // It is too late.
		return
	case c.UnsyncedBoot == "" && (!c.Dirty || !isDurable(r)): // Otherwise the copy that follows may acknowledge writes.
		return
	}
	if fstree.Sync(rs.dir(r.Instance)) != nil {
		return // The record stays, which is safe.
	}
	rs.note(r.Instance, func(rec *record) {
		if ctx.Err() == nil {
			rec.markSynced()
		}
	})
}

// mustSyncFirst reports whether a launch that is not durable would begin while the record stands. It acknowledges
// writes that only the disk has, and a loss of power would then have those set aside. The caller holds Records.mu.
func (rs *Records) mustSyncFirst(r catalog.Resolved) bool {
	h, rec := rs.handles[r.ID], rs.byID[r.ID]
	return !isDurable(r) && rec != nil && rec.UnsyncedBoot != "" && rec.UnsyncedBoot == rs.boot && (h == nil || !h.isInUse())
}

// syncBeforeLaunch syncs a directory if [Records.mustSyncFirst] says so. The caller holds the handle's dirLock.
func (rs *Records) syncBeforeLaunch(ctx context.Context, r catalog.Resolved) {
	rs.mu.Lock()
	due := rs.mustSyncFirst(r)
	rs.mu.Unlock()
	if due {
		rs.syncToDisk(ctx, r)
	}
}

func (rec *record) markSynced() { rec.UnsyncedBoot, rec.UnsyncedFrom = "", time.Time{} }

// wentDownUnsynced reports whether the record is from an earlier boot.
func (rs *Records) wentDownUnsynced(c journal.CopyState) bool {
	return c.UnsyncedBoot != "" && c.UnsyncedBoot != rs.boot
}

// mayHaveLostWrites reports whether the machine has gone down since it acknowledged writes that its disk may have lacked.
func (rs *Records) mayHaveLostWrites(ctx context.Context, c journal.CopyState, repo *snapshot.Repo) (bool, error) {
	if !rs.wentDownUnsynced(c) {
		return false, nil
	}
	point := repo.PointAt(time.Time{})
	if point.Copy != nil && point.Copy.At.After(c.UnsyncedFrom) {
		return true, nil
	}
	for _, s := range point.Streams {
		if last, err := repo.LastWrite(ctx, s); err != nil || last.After(c.UnsyncedFrom) {
			return err == nil, err
		}
	}
	return false, nil
}
