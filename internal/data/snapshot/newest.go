package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket"
)

// Newest returns the entry of the copy or stream that the latest point ends with.
// It is zero if the repo has nothing to restore.
func (r *Repo) Newest() (newest Entry) {
	point := r.PointAt(time.Time{})
	if point.Copy != nil {
		newest = point.Copy.Entry
	}
	if len(point.Streams) > 0 && point.Streams[0].Seq > newest.Seq {
		newest = point.Streams[0].Entry
	}
	return newest
}

// NextSeq returns the place in the data's history that the next copy or stream will take.
func (r *Repo) NextSeq() uint64 { return r.head.Seq + 1 }

// Lists reports whether the head has a copy or a stream with this id.
func (r *Repo) Lists(id name.ID) bool {
	return slices.ContainsFunc(r.Copies(), func(c Copy) bool { return c.ID == id }) ||
		slices.ContainsFunc(r.Streams(), func(s Stream) bool { return s.ID == id })
}

// LastWrite returns the time of a stream's last state, by the clock of the node
// that wrote it. The time is zero if the stream has no delta.
func (r *Repo) LastWrite(ctx context.Context, s Stream) (last time.Time, _ error) {
	spans, err := r.spansOf(ctx, s)
	for _, sp := range spans {
		if at := time.Unix(0, sp.at); at.After(last) {
			last = at
		}
	}
	return last, err
}

// AsOf returns the repo without the copies and streams of epochs after the given one. The result is only for reading.
func (r *Repo) AsOf(epoch uint64) *Repo {
	earlier := &Repo{location: r.location, head: r.head}
	earlier.head.Copies = slices.DeleteFunc(slices.Clone(r.head.Copies), func(c Copy) bool { return c.Epoch > epoch })
	earlier.head.Streams = slices.DeleteFunc(slices.Clone(r.head.Streams), func(s Stream) bool { return s.Epoch > epoch })
	return earlier
}

// StoredBytes returns the size of all that a bucket has of an instance.
func StoredBytes(ctx context.Context, b bucket.Bucket, instance name.ID) (total int64, _ error) {
	for _, prefix := range []string{prefixOf(instance), asidePrefixOf(instance)} {
		if err := b.List(ctx, prefix, func(o bucket.Object) error { total += o.Size; return nil }); err != nil {
			return 0, fmt.Errorf("list %s: %w", b, err)
		}
	}
	return total, nil
}
