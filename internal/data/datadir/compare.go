package datadir

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// A node may start on an older image of its disk, or with another bucket. So after the node starts, and before
// it writes an instance's data to the bucket, it compares the instance's record with the bucket's head.

const (
	// streamingNote is how often the journal records that an instance is still streaming.
	streamingNote = 5 * time.Second
	// If a stream went on for streamingSlack after the last such record, it was
	// written from a later state of the disk.
	streamingSlack = 3 * streamingNote
)

// ErrOlder is the error for a write to a bucket that has newer data than the node's disk.
var ErrOlder = errors.New("the node's disk is older than the bucket")

// age is how the data on the node's disk compares with the bucket's latest point.
type age int

const (
	unchecked age = iota
	same          // the bucket's newest entry came from this disk, or was restored to it
	newer         // the bucket lacks what this disk last sent
	older         // the bucket has something that this disk has never had
)

// ageOf compares an instance's copy state with the bucket's head. It does not read any stream's deltas.
func ageOf(c journal.CopyState, repo *snapshot.Repo) age {
	switch newest := repo.Newest(); {
	case newest.ID == 0 || c.Replaced: // The bucket is empty, or a user has chosen the disk's data over the bucket's.
		return newer
	case newest.ID == c.Entry, newest.Seq == c.Writing: // A crash may have kept this disk from noting what it had written.
		return same
	case c.Bucket == "": // The record was written in format 1.
		return ageByCopyTime(c, repo)
	case repo.Lists(c.Entry), newest.At.After(c.EntryAt):
		// The bucket's history continues past this disk's entry, or is a later history.
		return older
	}
	return newer
}

// ageByCopyTime is ageOf for a record from an older torpor, which noted only the time of the last copy. If the
// instance has run since that copy, the bucket's later entries are assumed to come from this disk.
func ageByCopyTime(c journal.CopyState, repo *snapshot.Repo) age {
	switch last := repo.PointAt(time.Time{}).Copy; {
	case c.Dirty || c.CopiedAt.IsZero():
		return same
	case last == nil || last.At.Before(c.CopiedAt):
		return newer
	case last.At.After(c.CopiedAt):
		return older
	}
	return same
}

// hasOutlivedDisk reports whether the newest stream continued after this disk
// last recorded that it was streaming.
func hasOutlivedDisk(ctx context.Context, c journal.CopyState, repo *snapshot.Repo) (bool, error) {
	streams := repo.PointAt(time.Time{}).Streams
	if c.StreamingAt.IsZero() || len(streams) == 0 {
		return false, nil
	}
	last, err := repo.LastWrite(ctx, streams[0])
	return last.After(c.StreamingAt.Add(streamingSlack)), err
}

// compare returns [ErrOlder] if the node's disk must not be written to the bucket. It marks the
// data dirty if the bucket lacks it. The caller holds the handle's remote lock.
func (rp *repos) compare(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo) error {
	c, known := rp.records.CopyState(r.ID), rp.records.knownAge(r)
	if c.Parked {
		return nil
	}
	if c.ID == 0 {
		c.Bucket = rp.records.Bucket()
	}
	found := ageOf(c, repo)
	switch {
	case known == older:
		found = older
	case known != unchecked && found == older: // A write by this node reported an error but reached the bucket anyway.
		found = same
	case known == unchecked && found == same:
		outlived, err := hasOutlivedDisk(ctx, c, repo)
		if err == nil && !outlived {
			outlived, err = rp.records.mayHaveLostWrites(ctx, c, repo)
		}
		if err != nil {
			return err
		}
		if outlived {
			found = older
		}
	}
	// A lost directory keeps its CopiedAt, because that time is what tells the next wake to expect a copy.
	unsent := found == newer && !c.Replaced && rp.records.IsOnNode(r.Instance)
	rp.records.note(r.Instance, func(rec *record) {
		rec.age, rec.Dirty = found, rec.Dirty || found == newer
		if found != older && rec.UnsyncedBoot != rp.records.boot {
			rec.markSynced()
		}
		if found == same {
			rp.records.noteEntry(rec, repo)
		} else if unsent {
			rec.CopiedAt, rec.safeAt = time.Time{}, time.Time{}
		}
	})
	if found == older {
		return fmt.Errorf("%w: %s has later data of %s, which is about to replace the node's", ErrOlder, rp.remote, r.Name)
	}
	return nil
}

func (rs *Records) knownAge(r catalog.Resolved) age {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rec := rs.byID[r.ID]; rec != nil {
		return rec.age
	}
	return unchecked
}

// noteEntry records that the disk has everything that a repo has.
func (rs *Records) noteEntry(rec *record, repo *snapshot.Repo) {
	newest := repo.Newest()
	rec.Bucket = rs.Bucket()
	rec.Entry = newest.ID
	rec.EntryAt = newest.At
	rec.Replaced = false
	rec.age = same
}

// check compares an instance with the bucket, without writing to the bucket.
func (rp *repos) check(ctx context.Context, h *handle, r catalog.Resolved) error {
	if err := h.remote.lock(ctx); err != nil {
		return err
	}
	defer h.remote.unlock()
	repo, err := snapshot.Open(ctx, rp.remote, h.id)
	switch {
	case err != nil:
		return err
	case !rp.records.CopyState(r.ID).Parked:
		return rp.compare(ctx, r, repo)
	case repo.Newest().ID == 0:
		return rp.records.errNoCopy(r)
	}
	rp.records.note(r.Instance, func(rec *record) {
		rec.Bucket = rp.records.Bucket()
		rec.clearError()
	})
	return nil
}

// mayWake reports whether a replicated instance may start on the node's directory without asking the bucket.
func (rec *record) mayWake() bool {
	return rec != nil && rec.age != older && (rec.age != unchecked || rec.checkedAtWake)
}
