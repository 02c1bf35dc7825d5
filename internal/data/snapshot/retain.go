package snapshot

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

const (
	// keptOfEach is how many of the newest copies of each kind are kept, other than manual ones.
	keptOfEach = 3
	// Of the copies that replication makes, the newest keptRecent are kept. So is the first of
	// each hour for keptHourly, and the first of each day for keptDaily.
	keptRecent = 12
	keptHourly = 24 * time.Hour
	keptDaily  = 7 * 24 * time.Hour
	// exportInUse is how long after an export was taken its pull or fork may still be reading it.
	exportInUse = time.Hour
	// A stream is kept for keptStreams after it ends, if it is among the newest maxStreams.
	keptStreams = 72 * time.Hour
	maxStreams  = 200
	// minGarbage is how many entries must have been dropped, at the least, for a sweep to be worth its reads.
	minGarbage = 8
)

// admit adds a copy to the head, and drops the copies and streams that retention no longer keeps.
func (h *head) admit(c Copy) {
	before := len(h.Copies) + 1
	h.Seq, h.Copies = max(h.Seq, c.Seq), append(h.Copies, c)
	h.thinCopies(c.At)
	h.Garbage += before - len(h.Copies)
	if c.Seq != 0 && c.Kind.IsWhole() {
		h.endStreams(c.Seq, c.At)
	}
}

// endStreams notes that the latest data no longer needs the streams from before seq, and drops the oldest.
func (h *head) endStreams(seq uint64, now time.Time) {
	before := len(h.Copies) + len(h.Streams)
	for n, s := range h.Streams {
		if s.Seq < seq && s.Until.IsZero() {
			h.Streams[n].Until = now
		}
	}
	for len(h.Streams) > 0 && !h.Streams[0].Until.IsZero() && (len(h.Streams) > maxStreams || now.Sub(h.Streams[0].Until) > keptStreams) {
		// Without this stream, an Interval copy from its time would be restored with an
		// earlier stream's databases.
		until := h.Streams[0].Until
		if len(h.Copies) > 0 {
			last := h.Copies[len(h.Copies)-1].ID
			h.Copies = slices.DeleteFunc(h.Copies, func(c Copy) bool { return c.Kind == Interval && c.At.Before(until) && c.ID != last })
		}
		h.Streams = h.Streams[1:]
	}
	h.Garbage += before - len(h.Copies) - len(h.Streams)
}

// Supersede records that a stream has all of the data, so that earlier streams can expire.
func (r *Repo) Supersede(ctx context.Context, by Stream) error {
	if !slices.ContainsFunc(r.head.Streams, func(s Stream) bool { return s.Seq < by.Seq && s.Until.IsZero() }) {
		return nil
	}
	return r.update(ctx, func(h *head) { h.endStreams(by.Seq, time.Now().UTC()) })
}

// MayHaveExpired reports whether later epochs have added enough copies for retention to have dropped the last copy of an epoch.
func (r *Repo) MayHaveExpired(epoch uint64) bool {
	later := slices.DeleteFunc(slices.Clone(r.head.Copies), func(c Copy) bool { return c.Epoch <= epoch })
	return len(later) >= keptRecent
}

// IsSpent reports whether c is an export that nothing can be expected to read any more.
func (c Copy) IsSpent(now time.Time) bool {
	return c.Kind == Export && now.Sub(c.At) > exportInUse
}

func (h *head) thinCopies(now time.Time) {
	var kept []Copy
	newer := make(map[Kind]int)
	firsts := h.firstOfEachPeriod(now)
	hasUnmarked := false
	for n, c := range slices.Backward(h.Copies) {
		keep := newer[c.Kind] < keptOfEach
		switch c.Kind {
		case Manual, Aside:
			keep = true
		case Ahead:
			keep = n == len(h.Copies)-1
		case Swap: // However often a failed release is retried, the snapshot from before its first try stays.
			keep, hasUnmarked = keep || !hasUnmarked && c.DataVersion.Marker == 0, hasUnmarked || c.DataVersion.Marker == 0
		case Asleep, Interval:
			keep = newer[c.Kind] < keptRecent || firsts[c.ID] || h.isBase(c)
		case Export: // The last one stays, but only in the repo in which it was taken.
			isLast := newer[Export] == 0 && c.Seq != 0
			keep = isLast || keep && !c.IsSpent(now)
		case Replaced:
		}
		newer[c.Kind]++
		if keep {
			kept = append(kept, c)
		}
	}
	slices.Reverse(kept)
	h.Copies = kept
}

// firstOfEachPeriod returns the first replication copy of each hour or day that retention covers.
func (h *head) firstOfEachPeriod(now time.Time) map[name.ID]bool {
	firsts, last := make(map[name.ID]bool), time.Time{}
	for _, c := range h.Copies {
		age, period := now.Sub(c.At), c.At.Truncate(time.Hour)
		if age > keptHourly {
			period = c.At.Truncate(24 * time.Hour)
		}
		if (c.Kind == Asleep || c.Kind == Interval) && age < keptDaily && !period.Equal(last) {
			firsts[c.ID], last = true, period
		}
	}
	return firsts
}

// Drop removes a copy from the head. [Repo.Sweep] then frees its space.
func (r *Repo) Drop(ctx context.Context, id name.ID) error {
	return r.update(ctx, func(h *head) {
		h.Copies, h.Garbage = slices.DeleteFunc(h.Copies, func(c Copy) bool { return c.ID == id }), h.Garbage+h.sweepsAt()
	})
}
