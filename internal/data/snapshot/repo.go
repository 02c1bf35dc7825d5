// Package snapshot keeps copies of one instance's data directory in a bucket:
//
//	head                     lists the copies and the streams; written only on condition
//	chunks/HASH              a piece of a file, compressed; shared by all copies
//	eEPOCH/copies/ID         which files a copy has, and their chunks
//	eEPOCH/streams/ID/...    what changed while it was awake; see [Log]
//
// Nothing counts until the head names it. Each writer has an epoch, and one whose
// epoch is no longer the head's can change nothing.
package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/bucket"
)

const (
	// A head has the first format until it lists a stream of deltas. A torpor that
	// would overlook such a stream, and restore old data, then refuses the head.
	firstFormat = 1
	deltaFormat = 2
	maxHead     = 4 << 20
)

// The errors of a [Repo].
var (
	ErrFenced  = errors.New("another node has taken the instance's copy over")
	ErrDamaged = errors.New("the copy is damaged")
)

// Kind says why a copy was made.
type Kind string

// The kinds.
const (
	Asleep   Kind = "sleep"    // after the instance's last launch had gone
	Interval Kind = "interval" // beside a stream of format 1, whose databases it lacks; none is taken now
	Swap     Kind = "swap"     // before a hold swap's first launch
	Manual   Kind = "manual"
	Replaced Kind = "replaced" // before a restore or a push
	Export   Kind = "export"   // for a pull, or for a preview's data
	// Ahead is a copy of data that is in use. It only makes the next one quick, and cannot be restored.
	Ahead Kind = "ahead"
)

// IsWhole reports whether a copy of this kind shows one moment.
func (k Kind) IsWhole() bool { return k != Interval && k != Ahead }

// Copy describes a copy.
type Copy struct {
	Entry
	Kind  Kind  `json:"kind"`
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// FirstRunLaunch is the server of the first run that a [Swap] copy came before, and Next is its release.
	FirstRunLaunch name.ID      `json:"attempt,omitzero"`
	Next           name.Release `json:"next,omitzero"`
	// Undone says that the data has been put back to before that run, and has gone another way.
	Undone bool   `json:"undone,omitzero"`
	Digest string `json:"digest"` // of its list of files
}

// Entry is what copies and streams have in common.
type Entry struct {
	ID          name.ID             `json:"id"`
	At          time.Time           `json:"at"`
	Epoch       uint64              `json:"epoch"`
	Seq         uint64              `json:"seq"` // its place in the data's history; zero for a copy from another repo
	DataVersion rollout.DataVersion `json:"imprint"`
}

type head struct {
	Format  int      `json:"format"`
	Epoch   uint64   `json:"epoch"`
	Seq     uint64   `json:"seq"`
	Copies  []Copy   `json:"copies"` // in the order added
	Streams []Stream `json:"streams"`
	// Garbage counts what has been dropped, or begun and not finished, since the last sweep.
	Garbage int `json:"litter"`
}

// location is where an instance's objects are. Unlike a [Repo], it is safe for concurrent use.
type location struct {
	bucket bucket.Bucket
	prefix string
}

// Repo is one instance's part of a bucket, as it was when opened. It is for one caller at a time.
type Repo struct {
	location
	head    head
	version bucket.Version // empty while there is no head
}

func prefixOf(instance name.ID) string { return "instances/" + instance.String() + "/" }

// Open reads an instance's head, if it has one.
func Open(ctx context.Context, b bucket.Bucket, instance name.ID) (*Repo, error) {
	r := &Repo{location: location{bucket: b, prefix: prefixOf(instance)}, head: head{Format: firstFormat}}
	text, version, err := bucket.Read(ctx, b, r.prefix+"head", maxHead)
	switch {
	case errors.Is(err, bucket.ErrNotFound):
		return r, nil
	case err != nil:
		return nil, fmt.Errorf("read from %s: %w", b, err)
	}
	r.version, r.head = version, head{}
	if err := json.Unmarshal(text, &r.head); err != nil {
		return nil, r.damaged("head", err)
	}
	if r.head.Format < firstFormat {
		return nil, r.damaged("head", errors.New("it has no format"))
	}
	if r.head.Format > deltaFormat {
		return nil, fmt.Errorf("%shead in %s has the format %d, and this torpor reads %d: run a newer torpor", r.prefix, b, r.head.Format, deltaFormat)
	}
	return r, nil
}

// Delete removes all that a bucket has of an instance.
func Delete(ctx context.Context, b bucket.Bucket, instance name.ID) error {
	err := b.Delete(ctx, prefixOf(instance)+"head")
	if err == nil {
		err = bucket.DeleteAll(ctx, b, prefixOf(instance))
	}
	if err != nil {
		return fmt.Errorf("delete from %s: %w", b, err)
	}
	return nil
}

func (r location) damaged(key string, why error) error {
	return fmt.Errorf("%w: %s%s in %s: %w", ErrDamaged, r.prefix, key, r.bucket, why)
}

// Exists reports whether the bucket has anything of the instance.
func (r *Repo) Exists() bool { return r.version != "" }

// Claim makes sure of the right to write in an epoch. A later one than the
// head's fences off whoever wrote before, and an earlier one gets [ErrFenced].
func (r *Repo) Claim(ctx context.Context, epoch uint64) error {
	switch {
	case epoch < r.head.Epoch:
		return ErrFenced
	case epoch > r.head.Epoch:
		return r.update(ctx, func(h *head) { h.Epoch = epoch })
	}
	return nil
}

// Copies returns those that can be restored, oldest first.
func (r *Repo) Copies() []Copy {
	all := slices.DeleteFunc(slices.Clone(r.head.Copies), func(c Copy) bool { return c.Kind == Ahead })
	slices.SortStableFunc(all, func(a, b Copy) int { return a.At.Compare(b.At) })
	return all
}

// MarkUndone notes that the data is back at a release, and so before every swap to a later one.
func (r *Repo) MarkUndone(ctx context.Context, back name.Release) error {
	later := func(c Copy) bool { return c.Next > back && !c.Undone }
	if !slices.ContainsFunc(r.head.Copies, later) {
		return nil
	}
	return r.update(ctx, func(h *head) {
		for n, c := range h.Copies {
			if later(c) {
				h.Copies[n].Undone = true
			}
		}
	})
}

func (r *Repo) newEntry(dataVersion rollout.DataVersion) Entry {
	return Entry{ID: name.NewID(), At: time.Now().UTC(), Epoch: r.head.Epoch, Seq: r.head.Seq + 1, DataVersion: dataVersion}
}

// update changes the head, unless another writer has since it was read.
func (r *Repo) update(ctx context.Context, change func(*head)) error {
	next := r.head
	next.Copies, next.Streams = slices.Clone(next.Copies), slices.Clone(next.Streams)
	change(&next)
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	version, err := r.bucket.Put(ctx, r.prefix+"head", bytes.NewReader(text), int64(len(text)), bucket.Unchanged(r.version))
	switch {
	case errors.Is(err, bucket.ErrChanged):
		return ErrFenced
	case err != nil:
		return fmt.Errorf("write to %s: %w", r.bucket, err)
	}
	r.head, r.version = next, version
	return nil
}

// Point is the data as it was at some time: a copy, and the streams that came after it.
type Point struct {
	Copy    *Copy     // nil if there was none yet
	Streams []Stream  // newest first
	At      time.Time // how far the streams are followed; zero for to their end
}

// PointAt returns what is known of the data at a time, or for zero the latest.
func (r *Repo) PointAt(at time.Time) Point {
	p, whole := Point{At: at}, uint64(0)
	counts := func(e Entry) bool { return e.Seq != 0 && (at.IsZero() || !e.At.After(at)) }
	for _, c := range r.head.Copies {
		if c.Kind != Ahead && counts(c.Entry) {
			p.Copy = &c
			if c.Kind.IsWhole() {
				whole = c.Seq
			}
		}
	}
	for _, s := range slices.Backward(r.head.Streams) {
		if counts(s.Entry) && s.Seq > whole {
			p.Streams = append(p.Streams, s)
		}
	}
	return p
}

// IsEmpty reports whether nothing is known of that time.
func (p Point) IsEmpty() bool { return p.Copy == nil && len(p.Streams) == 0 }

// DataVersion returns what had run on the data.
func (p Point) DataVersion() rollout.DataVersion {
	if len(p.Streams) > 0 && (p.Copy == nil || p.Streams[0].Seq > p.Copy.Seq) {
		return p.Streams[0].imprintAt(p.At)
	}
	return p.Copy.DataVersion
}
