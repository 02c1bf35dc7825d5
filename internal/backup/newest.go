package backup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/bucket"
	"github.com/torpor-host/torpor/internal/name"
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

// LastWrite returns when a stream was last added to, by the bucket's clock.
func (r *Repo) LastWrite(ctx context.Context, s Stream) (last time.Time, _ error) {
	err := r.bucket.List(ctx, r.StreamPrefix(s), func(o bucket.Object) error {
		if o.Modified.After(last) {
			last = o.Modified
		}
		return nil
	})
	if err != nil {
		return last, fmt.Errorf("list %s: %w", r.bucket, err)
	}
	return last, nil
}
