package snapshot

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket"
)

// sweepsAt returns how much garbage makes a sweep due. It grows with the number
// of streams, since a sweep reads the deltas of each.
func (h *head) sweepsAt() int { return max(minGarbage, len(h.Streams)/4) }

// NeedsSweep reports whether enough has been dropped for a sweep to be worth its reads.
func (r *Repo) NeedsSweep() bool { return r.head.Garbage >= r.head.sweepsAt() }

// Sweep deletes the objects that nothing in the head needs, if a sweep is due, unless a stream may be running. A running stream
// may have sent chunks that no delta names yet, and a sweep would delete them.
func (r *Repo) Sweep(ctx context.Context) error {
	if !r.NeedsSweep() || slices.ContainsFunc(r.head.Streams, func(s Stream) bool { return s.Deltas && s.Until.IsZero() }) {
		return nil
	}
	return r.sweep(ctx, r.bucket.Delete)
}

// SweepBeside deletes the objects that nothing needs while a stream goes on. [Log.BeginSweep]
// must have been called, and nothing but that log may be sending chunks of the instance.
func (r *Repo) SweepBeside(ctx context.Context, running *Log) error {
	return r.sweep(ctx, running.deleteUnlessKnown)
}

func (r *Repo) sweep(ctx context.Context, remove func(ctx context.Context, key string) error) error {
	// List first, and then prove by a conditional write that the head is current.
	// No listed key can then belong to a later epoch. But a later epoch may take up a listed
	// chunk, so the caller's bucket must refuse to delete chunks once one may have begun.
	var keys []string
	if err := r.bucket.List(ctx, r.prefix, func(o bucket.Object) error { keys = append(keys, o.Key); return nil }); err != nil {
		return fmt.Errorf("list %s: %w", r.bucket, err)
	}
	needed, err := r.needed(ctx)
	if err == nil {
		err = r.update(ctx, func(h *head) { h.Garbage = 0 })
	}
	if err != nil {
		return err
	}
	for _, key := range keys {
		inStream := slices.ContainsFunc(r.head.Streams, func(s Stream) bool { return strings.HasPrefix(key, r.StreamPrefix(s)) })
		if inStream || needed[strings.TrimPrefix(key, r.prefix)] {
			continue
		}
		if err := remove(ctx, key); err != nil {
			_ = r.update(ctx, func(h *head) { h.Garbage = h.sweepsAt() }) // If this fails too, the rest waits until another sweep is due.
			return err
		}
	}
	return r.bucket.Tidy(ctx, r.prefix, bucket.AbandonedAfter)
}

// needed returns the keys that are in use, other than those below a stream's prefix.
func (r *Repo) needed(ctx context.Context) (map[string]bool, error) {
	keys := map[string]bool{"head": true}
	for _, c := range r.head.Copies {
		files, err := r.filesOf(ctx, c)
		if err != nil {
			return nil, err
		}
		keys[listKey(c)] = true
		for hash := range chunksOf(files) {
			keys[c.chunkKey(hash)] = true
		}
	}
	for _, s := range r.head.Streams {
		spans, err := r.spansOf(ctx, s)
		if err != nil {
			return nil, err
		}
		deltas, err := r.readDeltas(ctx, s, slices.DeleteFunc(spans, func(sp span) bool { return !sp.namesChunks }))
		if err != nil {
			return nil, err
		}
		for _, d := range deltas {
			for hash := range d.chunks() {
				keys[chunkKey(hash)] = true
			}
		}
	}
	return keys, nil
}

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
