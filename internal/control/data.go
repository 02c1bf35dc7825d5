package control

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/torpor-host/torpor/internal/backup"
	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/data"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/rollout"
)

// Snapshot is a copy of an instance's data.
type Snapshot struct {
	ID   name.ID     `json:"id"`
	At   time.Time   `json:"at"`
	Kind backup.Kind `json:"kind"`
	// Release is the latest that may have changed the data.
	Release  name.Release `json:"release"`
	Files    int          `json:"files"`
	Bytes    int64        `json:"bytes"`
	OnNode   bool         `json:"on_node"`
	InBucket bool         `json:"in_bucket"`
	Notice   string       `json:"notice,omitzero"`
}

func describeCopy(c data.Copy) Snapshot {
	return Snapshot{ID: c.ID, At: c.At, Kind: c.Kind, Release: c.Imprint.Newest(), Files: c.Files, Bytes: c.Bytes, OnNode: c.OnNode, InBucket: c.InBucket}
}

// Snapshots is what can be restored of an instance.
type Snapshots struct {
	Snapshots []Snapshot `json:"snapshots"` // oldest first
	// DatabasesFrom is the earliest time to which its databases can be restored, other than by a snapshot.
	DatabasesFrom *time.Time `json:"databases_from"`
	// Incomplete says why those in the bucket are missing, if they are.
	Incomplete *string `json:"incomplete"`
}

// Snapshots lists an instance's.
func (c *Control) Snapshots(ctx context.Context, n name.Instance) (Snapshots, error) {
	r, err := c.own(n)
	if err != nil {
		return Snapshots{}, err
	}
	history, err := c.cfg.Data.History(ctx, r)
	list := Snapshots{Snapshots: []Snapshot{}}
	for _, each := range history.Copies {
		list.Snapshots = append(list.Snapshots, describeCopy(each))
	}
	if len(history.Streams) > 0 {
		list.DatabasesFrom = &history.Streams[0].At
	}
	if history.Unread != nil {
		list.Incomplete = new(history.Unread.Error())
	}
	return list, err
}

// TakeSnapshot copies an instance's data. One that is awake is stopped for
// as long as it takes to copy what has just changed, while requests wait.
func (c *Control) TakeSnapshot(ctx context.Context, n name.Instance) (Snapshot, error) {
	r, err := c.own(n)
	if err != nil {
		return Snapshot{}, err
	}
	taken, err := c.snapshot(ctx, r, backup.Manual)
	if err != nil {
		return Snapshot{}, err
	}
	s := describeCopy(data.Copy{Copy: taken, OnNode: true})
	if r.Release.Manifest.Data.Replicate {
		if err := c.cfg.Data.Share(ctx, r, taken); err != nil {
			s.Notice = fmt.Sprintf("it is only on the node: %v", err)
		}
		s.InBucket = s.Notice == ""
	}
	return s, nil
}

func (c *Control) snapshot(ctx context.Context, r catalog.Resolved, kind backup.Kind) (backup.Copy, error) {
	if _, running := c.cfg.Supervisor.Standing(r.ID); len(running) > 0 {
		c.cfg.Data.CopyAhead(ctx, r)
	}
	seizure, err := c.cfg.Supervisor.Seize(ctx, r, lifecycle.ByData)
	if err != nil {
		return backup.Copy{}, err
	}
	defer seizure.Release()
	return c.cfg.Data.Snapshot(ctx, r, kind)
}

// RemoveSnapshot deletes a snapshot.
func (c *Control) RemoveSnapshot(ctx context.Context, n name.Instance, id name.ID) (Snapshot, error) {
	r, err := c.own(n)
	if err != nil {
		return Snapshot{}, err
	}
	dropped, err := c.cfg.Data.Drop(ctx, r, id)
	return describeCopy(data.Copy{Copy: dropped}), err
}

// stage puts together an instance's data as it was at a moment, or for the zero one as it is.
func (c *Control) stage(ctx context.Context, r catalog.Resolved, m data.Moment) (data.Staged, error) {
	switch {
	case m.Snapshot != 0 && !m.At.IsZero():
		return data.Staged{}, fault.Invalid.Errorf("give a snapshot or a time, not both")
	case m.At.After(time.Now().Add(time.Minute)):
		return data.Staged{}, fault.Invalid.Errorf("%s is yet to come", m.At.Format(time.RFC3339))
	case m == data.Moment{} && !c.cfg.Data.Status(r.ID).Parked:
		taken, err := c.snapshot(ctx, r, backup.Export)
		if m.Snapshot = taken.ID; err != nil {
			return data.Staged{}, err
		}
	}
	return c.cfg.Data.Stage(ctx, r, m)
}

// PullData writes an instance's data, as it was at a moment or for the zero one as it is, as a gzipped tar.
func (c *Control) PullData(ctx context.Context, n name.Instance, m data.Moment, w io.Writer) error {
	r, err := c.own(n)
	if err != nil {
		return err
	}
	staged, err := c.stage(ctx, r, m)
	if err != nil {
		return err
	}
	defer c.cfg.Data.Discard(staged)
	return bundle.Archive(w, staged.Dir)
}

// Fork asks for a preview with a copy of another instance's data.
type Fork struct {
	Name string `json:"name"` // the part after APP/
	data.Moment
	TTL manifest.Duration `json:"ttl,omitzero"` // as in [Preview]
}

// Fork makes a preview that runs an instance's release, on a copy of its data.
func (c *Control) Fork(ctx context.Context, source name.Instance, f Fork) (Promoted, error) {
	from, missing := c.own(source)
	n, err := source.App().Instance(f.Name)
	if err = cmp.Or(err, missing); err != nil {
		return Promoted{}, err
	} else if _, exists := c.cfg.Catalog.Resolve(n); exists {
		return Promoted{}, fault.Conflict.Errorf("%s exists, and keeps its data: remove it first, or choose another name", n)
	}
	if _, err := c.previewAs(n, DefaultTTL); err != nil {
		return Promoted{}, err
	}
	staged, err := c.stage(ctx, from, f.Moment)
	if err != nil {
		return Promoted{}, err
	}
	defer c.cfg.Data.Discard(staged)
	release := max(staged.Imprint.Good.Release, staged.Imprint.Marker)
	if c.cfg.Catalog.Release(n.App(), release) == nil {
		release = from.Release.Number
	}
	return c.preview(ctx, n, Preview{Promotion: Promotion{Release: release, NoWake: true}, TTL: f.TTL}, &staged)
}

// plantCopy gives a preview that is yet to be made its data, and the record of what has migrated that.
func (c *Control) plantCopy(ctx context.Context, i *catalog.Instance, release *catalog.Release, staged data.Staged) error {
	r := catalog.Resolved{Instance: i, Release: release}
	if _, exists := c.cfg.Catalog.Resolve(i.Name); exists {
		return fault.Conflict.Errorf("%s has been made meanwhile, and keeps its data", i.Name)
	}
	if err := c.cfg.Supervisor.Endow(ctx, i, lifecycle.Facts{Standing: rollout.Standing{Migrated: staged.Imprint.Migrated}}, nil); err != nil {
		return err
	}
	return c.cfg.Workspace.ReplaceData(ctx, r, staged.Seed())
}
