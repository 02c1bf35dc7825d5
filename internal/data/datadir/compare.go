package datadir

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// A node may start on an older image of its disk, or with another bucket. So once after
// it starts, and before it writes there, it compares each instance's record with the bucket's head.

const (
	// While an instance streams, the journal is told so at this interval.
	streamingNote = 5 * time.Second
	// A stream that went on for this long after the last such note was written from a later state of the disk.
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

// ageOf compares a record with a head. It does not look inside a stream.
func ageOf(c journal.ReplicaState, repo *snapshot.Repo) age {
	switch newest := repo.Newest(); {
	case newest.ID == 0 || c.Replaced: // The bucket has nothing, or a user has chosen the disk's data over it.
		return newer
	case newest.ID == c.Entry, newest.Seq == c.Writing: // A crash may have kept this disk from noting what it had written.
		return same
	case c.Bucket == "": // The record is of format 1.
		return ageByCopyTime(c, repo)
	case repo.Lists(c.Entry), newest.At.After(c.EntryAt): // The history has gone on from this disk's entry, or is a later one.
		return older
	}
	return newer
}

// ageByCopyTime is ageOf for a record from a torpor that noted only the time of its last copy.
// If anything has run since that copy, the bucket's later entries are taken to be this disk's.
func ageByCopyTime(c journal.ReplicaState, repo *snapshot.Repo) age {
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

// hasOutlivedDisk reports whether the newest stream went on after this disk's last note of it.
func hasOutlivedDisk(ctx context.Context, c journal.ReplicaState, repo *snapshot.Repo) (bool, error) {
	streams := repo.PointAt(time.Time{}).Streams
	if c.StreamingAt.IsZero() || len(streams) == 0 {
		return false, nil
	}
	last, err := repo.LastWrite(ctx, streams[0])
	return last.After(c.StreamingAt.Add(streamingSlack)), err
}

// compare returns [ErrOlder] if the node's disk must not be written to the bucket, and marks the
// data dirty if the bucket lacks it. The caller holds the keeper's lock on the bucket's repo.
func (s *Service) compare(ctx context.Context, r catalog.Resolved, repo *snapshot.Repo) error {
	c, known := s.ReplicaState(r.ID), s.knownAge(r)
	if c.Parked {
		return nil
	}
	if c.ID == 0 {
		c.Bucket = s.Bucket()
	}
	found := ageOf(c, repo)
	switch {
	case known == older:
		found = older
	case known != unchecked && found == older: // A write of this node's has landed after its error.
		found = same
	case known == unchecked && found == same:
		outlived, err := hasOutlivedDisk(ctx, c, repo)
		if err != nil {
			return err
		}
		if outlived {
			found = older
		}
	}
	// A lost directory keeps the time of its copy, which is the reason to expect one.
	unsent := found == newer && !c.Replaced && s.IsOnNode(r.Instance)
	s.note(r.Instance, func(rec *record) {
		rec.age, rec.Dirty = found, rec.Dirty || found == newer
		if found == same {
			s.noteEntry(rec, repo)
		} else if unsent {
			rec.CopiedAt, rec.safeAt = time.Time{}, time.Time{}
		}
	})
	if found == older {
		return fmt.Errorf("%w: %s has later data of %s, which is about to replace the node's", ErrOlder, s.cfg.Bucket, r.Name)
	}
	return nil
}

func (s *Service) knownAge(r catalog.Resolved) age {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rec := s.records[r.ID]; rec != nil {
		return rec.age
	}
	return unchecked
}

// noteEntry records that the disk has all that a repo has.
func (s *Service) noteEntry(rec *record, repo *snapshot.Repo) {
	newest := repo.Newest()
	rec.Bucket = s.Bucket()
	rec.Entry = newest.ID
	rec.EntryAt = newest.At
	rec.Replaced = false
	rec.age = same
}

// check compares an instance with the bucket, and writes nothing there.
func (s *Service) check(ctx context.Context, k *keeper, r catalog.Resolved) error {
	if err := k.remote.take(ctx); err != nil {
		return err
	}
	defer k.remote.release()
	repo, err := snapshot.Open(ctx, s.cfg.Bucket, k.id)
	switch {
	case err != nil:
		return err
	case !s.ReplicaState(r.ID).Parked:
		return s.compare(ctx, r, repo)
	case repo.Newest().ID == 0:
		return s.errNoCopy(r)
	}
	s.note(r.Instance, func(rec *record) {
		rec.Bucket = s.Bucket()
		rec.mend()
	})
	return nil
}

// checkBeforeWake asks the bucket at an instance's first wake, unless that has been done.
// A bucket that does not answer delays one wake and stops none, since every write is checked too.
func (s *Service) checkBeforeWake(ctx context.Context, k *keeper, r catalog.Resolved) {
	s.mu.Lock()
	due := !s.records[r.ID].mayWake()
	s.mu.Unlock()
	if !due {
		return
	}
	brief, cancel := context.WithTimeout(ctx, briefCopy)
	defer cancel()
	_ = s.check(brief, k, r) // The record has the outcome.
	if ctx.Err() == nil {
		s.note(r.Instance, func(rec *record) { rec.askedAtWake = true })
	}
}

// mayWake reports whether a replicated instance may start on the node's directory without asking the bucket.
func (rec *record) mayWake() bool {
	return rec != nil && rec.age != older && (rec.age != unchecked || rec.askedAtWake)
}

// followAndWatch follows an instance that runs, and watches its record meanwhile.
func (s *Service) followAndWatch(ctx, hurried context.Context, k *keeper) {
	var watching sync.WaitGroup
	defer watching.Wait()
	following, stop := context.WithCancel(context.Background())
	defer stop()
	watching.Go(func() { s.watch(following, hurried, k) })
	s.follow(ctx, hurried, k)
}

// watch tells the journal that an instance is still streaming, until ctx ends. If the instance
// woke while the bucket was down, and its data turns out to be the older, it restarts the instance.
func (s *Service) watch(ctx, hurried context.Context, k *keeper) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		switch r := s.resolvedOf(k); s.knownAge(r) {
		case unchecked:
		case older:
			if held, err := s.cfg.Lock(hurried, r); err == nil { // Otherwise the next tick tries again.
				held.Unlock() // The wake that follows takes the bucket's data.
				return
			}
		case same, newer:
			if time.Since(s.ReplicaState(r.ID).StreamingAt).Abs() >= streamingNote {
				s.note(r.Instance, func(rec *record) { rec.StreamingAt = time.Now().UTC() })
			}
		}
	}
}
