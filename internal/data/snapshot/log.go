package snapshot

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Log writes one stream. Below the stream's prefix it makes these objects:
//
//	deltas/TO-FROM-TIME-CHUNKS   what takes the directory from one state to a later one
//	packs/ID                     patches that are too many for their delta's own object
//
// Each state is one moment of the whole directory. A delta is written after all that it
// names, and counts as soon as it exists, so steady writing costs one request for each state.
// No other writer uses the prefix, and no object changes, so no write needs a condition.
//
// [Log.Compact] and [Repo.SweepBeside] may run beside the drafts, which are for one caller at a time.
type Log struct {
	location
	stream Stream
	merged int // the last state that Compact has processed

	mu      sync.Mutex         // guards the rest
	last    int                // the newest state
	deltas  map[span][]name.ID // with their packs
	garbage bool               // a delta that named chunks has been deleted since the last sweep
	known   map[string]bool    // chunks that are in the bucket, or on their way
	// deleting is the last chunk that a sweep has begun to delete. deleted is closed when that has ended.
	deleting   string
	deleted    chan struct{}
	progressAt time.Time
}

// Start describes what the bucket has of a directory when a stream begins.
type Start struct {
	// Files is the latest state. A patched chunk has an empty hash, and its file has no stamp.
	Files []File
	// Changes lead from the stream's base to Files, except for the patched chunks.
	// The first delta must include them.
	Changes []*Change
	// AfterDamage says that the previous stream cannot be restored. AfterFormat1 says
	// that the previous stream has databases which Files lacks.
	AfterDamage, AfterFormat1 bool

	before *tree // the previous stream's last state, with its patches; nil if there is none
}

// BeginStream adds a stream to the head, and returns its log. With afresh the stream
// trusts nothing that the bucket has, which repairs a damaged copy.
func (r *Repo) BeginStream(ctx context.Context, dataVersion rollout.DataVersion, afresh bool) (_ *Log, start Start, err error) {
	t := new(tree)
	start.AfterDamage = afresh
	if !afresh {
		if t, err = r.latestTree(ctx, &start); err != nil {
			return nil, Start{}, err
		}
	}
	s := Stream{Entry: r.newEntry(dataVersion), Deltas: true, Base: t.baseID}
	start.Files, start.Changes = t.withoutPatches()
	err = r.update(ctx, func(h *head) {
		h.Format = deltaFormat
		h.Seq = s.Seq
		h.Streams = append(h.Streams, s)
	})
	if err != nil {
		return nil, Start{}, err
	}
	return &Log{location: r.location, stream: s, known: chunksOf(start.Files), deltas: make(map[span][]name.ID)}, start, nil
}

// latestTree returns the newest state that a stream can start from, and notes in start what came before.
func (r *Repo) latestTree(ctx context.Context, start *Start) (*tree, error) {
	point := r.PointAt(time.Time{})
	t, err := r.streamedTree(ctx, point)
	start.before, start.AfterDamage = t, errors.Is(err, ErrDamaged)
	if t != nil || err != nil && !start.AfterDamage {
		return t, err
	}
	start.AfterFormat1 = err == nil && slices.ContainsFunc(point.Streams, func(s Stream) bool { return !s.Deltas })
	t = &tree{baseID: r.head.lastAsleep()}
	t.base, err = r.baseFiles(ctx, t.baseID)
	if errors.Is(err, ErrDamaged) { // The stream then has no base.
		return new(tree), nil
	}
	return t, err
}

// withoutPatches returns a tree in the form of [Start]. Patches belong to their
// stream, so a new stream cannot refer to them.
func (t *tree) withoutPatches() (files []File, changes []*Change) {
	files = t.files()
	stripped := make(map[string]*Change)
	for at, c := range t.changes {
		stripped[at] = c.clone()
	}
	for n, f := range files {
		c := stripped[string(f.Path)]
		if c == nil {
			continue
		}
		for chunk, e := range c.Edits {
			if len(e.Patches) > 0 {
				f.Chunks[chunk], files[n].Stamp = "", Stamp{}
				delete(c.Edits, chunk)
			}
		}
	}
	return files, slices.Collect(maps.Values(stripped))
}

// Stream returns the stream as it began.
func (l *Log) Stream() Stream { return l.stream }

// HasGarbage reports whether a sweep may find chunks that only deleted deltas named.
func (l *Log) HasGarbage() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.garbage
}

// BeginSweep tells the log that a sweep may delete every chunk except those in kept, and those that are added from now on.
func (l *Log) BeginSweep(kept map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known, l.garbage = kept, false
}

func (l *Log) knows(hash string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.known[hash]
}

// addChunk notes that a chunk is on its way, and reports whether it must be sent.
// Unless after is nil, the upload must wait for it to be closed.
func (l *Log) addChunk(hash string) (isNew bool, after <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	isNew = !l.known[hash]
	l.known[hash] = true
	if hash == l.deleting {
		after = l.deleted
	}
	return isNew, after
}

// deleteUnlessKnown deletes an object for a sweep, unless it is a chunk that a draft may name.
func (l *Log) deleteUnlessKnown(ctx context.Context, key string) error {
	hash, deleted := path.Base(key), make(chan struct{})
	defer close(deleted)
	l.mu.Lock()
	isKnown := l.known[hash]
	l.deleting, l.deleted = hash, deleted
	l.mu.Unlock()
	if isKnown {
		return nil
	}
	return l.bucket.Delete(ctx, key)
}

// ProgressAt returns when the bucket last accepted one of the stream's objects. It is zero before the first.
func (l *Log) ProgressAt() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progressAt
}

func (l *Log) noteProgress() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.progressAt = time.Now()
}
