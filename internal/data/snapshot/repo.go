// Package snapshot is the storage format for an instance's data. It writes copies of a data
// directory, and streams of changes to it, to a bucket, and restores them. Replication uses a
// [Repo] in the node's bucket, and snapshots use a Repo in a directory on the node.
//
// Package datadir decides when to copy and restore. Package walstream finds the changes that a
// running app makes, such as SQLite's commits, and writes them to a [Log].
//
// A repo has these objects:
//
//	head                   lists the copies and the streams; written only on condition
//	chunks/HASH            a piece of a file, compressed; shared by the copies and the streams
//	eEPOCH/copies/ID       which files a copy has, and their chunks
//	eEPOCH/streams/ID/...  what changed while the instance was awake; see [Log]
//	at/MILLISECONDS/ID...  an [Aside] copy's list of files, and its own chunks
//
// A copy or stream exists only once the head lists it, so an interrupted write does no harm. Each writer
// has an epoch, and a writer whose epoch is older than the head's cannot change the head.
//
// Read repo.go first, then take.go for copies, log.go for streams, and restore.go.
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
	// A head stays in firstFormat until it lists a stream of deltas. An older torpor, which
	// would overlook such a stream and restore old data, then refuses the head.
	firstFormat = 1
	deltaFormat = 2
	maxHead     = 4 << 20
)

// The errors of a [Repo].
var (
	ErrSuperseded = errors.New("another node has taken the instance's copy over")
	ErrDamaged    = errors.New("the copy is damaged")
)

// Kind says why a copy was made.
type Kind string

// The kinds.
const (
	Asleep   Kind = "sleep"    // after the instance's last launch had gone
	Interval Kind = "interval" // taken beside a stream of format 1, without the databases; no longer made
	Swap     Kind = "swap"     // before a hold swap's first launch
	Manual   Kind = "manual"
	Replaced Kind = "replaced" // before a restore or a push
	Export   Kind = "export"   // for a pull, or for a preview's data
	// Aside is data that newer data superseded before all of it had reached the bucket. See [OpenAside].
	Aside Kind = "aside"
	// Ahead is a copy of data that is in use. It only makes the next copy quick, and cannot be restored.
	Ahead Kind = "ahead"
)

// IsWhole reports whether a copy of this kind shows the whole directory at a single moment.
func (k Kind) IsWhole() bool { return k != Interval && k != Ahead }

// Copy is the head's description of one copy of the directory.
type Copy struct {
	Entry
	Kind  Kind  `json:"kind"`
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// FirstRunLaunch is the server launch of the first run that a [Swap] copy
	// preceded, and Next is that run's release.
	FirstRunLaunch name.ID      `json:"attempt,omitzero"`
	Next           name.Release `json:"next,omitzero"`
	// Undone says that the data has since been restored to before that run, so the
	// run is no longer part of its history.
	Undone bool   `json:"undone,omitzero"`
	Digest string `json:"digest"` // the hash of the list of files
}

// Entry is what copies and streams have in common.
type Entry struct {
	ID          name.ID             `json:"id"`
	At          time.Time           `json:"at"`
	Epoch       uint64              `json:"epoch"`
	Seq         uint64              `json:"seq"` // the position in the data's history; zero for a copy imported from another repo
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

// Repo is one instance's part of a bucket, with the head as it was when opened.
// It is not safe for concurrent use.
type Repo struct {
	location
	head    head
	version bucket.Version // empty while there is no head
}

func prefixOf(instance name.ID) string { return "instances/" + instance.String() + "/" }

func asidePrefixOf(instance name.ID) string { return "aside/" + instance.String() + "/" }

// Open reads an instance's head, if it has one.
func Open(ctx context.Context, b bucket.Bucket, instance name.ID) (*Repo, error) {
	return open(ctx, b, prefixOf(instance))
}

// OpenAside opens the repo of an instance's [Aside] copies. It is apart from the
// instance's own repo, because a node that no longer owns the instance writes to it.
func OpenAside(ctx context.Context, b bucket.Bucket, instance name.ID) (*Repo, error) {
	return open(ctx, b, asidePrefixOf(instance))
}

func open(ctx context.Context, b bucket.Bucket, prefix string) (*Repo, error) {
	r := &Repo{location: location{bucket: b, prefix: prefix}, head: head{Format: firstFormat}}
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

// Delete removes an instance's repo from a bucket.
func Delete(ctx context.Context, b bucket.Bucket, instance name.ID) error {
	return deleteRepo(ctx, b, prefixOf(instance))
}

// DeleteAside removes the repo of an instance's [Aside] copies.
func DeleteAside(ctx context.Context, b bucket.Bucket, instance name.ID) error {
	return deleteRepo(ctx, b, asidePrefixOf(instance))
}

func deleteRepo(ctx context.Context, b bucket.Bucket, prefix string) error {
	err := b.Delete(ctx, prefix+"head")
	if err == nil {
		err = bucket.DeleteAll(ctx, b, prefix)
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

// Epoch returns the epoch of the latest writer.
func (r *Repo) Epoch() uint64 { return r.head.Epoch }

// Claim establishes the right to write in an epoch. An epoch later than the head's fences
// off earlier writers. An epoch earlier than the head's gets [ErrSuperseded].
func (r *Repo) Claim(ctx context.Context, epoch uint64) error {
	switch {
	case epoch < r.head.Epoch:
		return ErrSuperseded
	case epoch > r.head.Epoch:
		return r.update(ctx, func(h *head) { h.Epoch = epoch })
	}
	return nil
}

// Copies returns the copies that can be restored, oldest first.
func (r *Repo) Copies() []Copy {
	all := slices.DeleteFunc(slices.Clone(r.head.Copies), func(c Copy) bool { return c.Kind == Ahead })
	slices.SortStableFunc(all, func(a, b Copy) int { return a.At.Compare(b.At) })
	return all
}

// MarkUndone records that the data has been restored to the release back, which
// undoes every swap to a later release.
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

// update changes the head. It returns [ErrSuperseded] if another writer has changed the head since it was read.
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
		return ErrSuperseded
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
	At      time.Time // how far to replay the streams; zero means to their end
}

// PointAt returns the copy and streams that make up the data at a time. A zero time means the latest data.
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

// DataVersion returns which releases had run on the data at the point, which must not be empty.
func (p Point) DataVersion() rollout.DataVersion {
	if len(p.Streams) > 0 && (p.Copy == nil || p.Streams[0].Seq > p.Copy.Seq) {
		return p.Streams[0].dataVersionAt(p.At)
	}
	return p.Copy.DataVersion
}
