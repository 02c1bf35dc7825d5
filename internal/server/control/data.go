package control

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

// Snapshot is a copy of an instance's data.
type Snapshot struct {
	ID   name.ID       `json:"id"`
	At   time.Time     `json:"at"`
	Kind snapshot.Kind `json:"kind"`
	// Release is the latest release that may have changed the data.
	Release  name.Release `json:"release"`
	Files    int          `json:"files"`
	Bytes    int64        `json:"bytes"`
	OnNode   bool         `json:"on_node"`
	InBucket bool         `json:"in_bucket"`
	Notice   string       `json:"notice,omitzero"`
}

func describeCopy(c datadir.Copy) Snapshot {
	return Snapshot{ID: c.ID, At: c.At, Kind: c.Kind, Release: c.DataVersion.Newest(), Files: c.Files, Bytes: c.Bytes, OnNode: c.OnNode, InBucket: c.InBucket}
}

// Snapshots is what can be restored of an instance.
type Snapshots struct {
	Snapshots []Snapshot `json:"snapshots"` // oldest first
	// DatabasesFrom is the earliest time that the data can be restored to from its stream.
	DatabasesFrom *time.Time `json:"databases_from"`
	// Incomplete says why the bucket's snapshots are missing from the list, if they are.
	Incomplete *string `json:"incomplete"`
}

// Snapshots lists an instance's snapshots.
func (c *Control) Snapshots(ctx context.Context, n name.Instance) (Snapshots, error) {
	r, err := c.resolveOwned(n)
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

// TakeSnapshot copies the data of an instance and of the dependencies that only it uses. Awake
// instances are stopped while the latest changes are copied, and their requests wait.
func (c *Control) TakeSnapshot(ctx context.Context, n name.Instance) (Snapshot, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return Snapshot{}, err
	}
	group := c.cfg.Data.GroupOf(r)
	taken, err := c.cfg.Data.Snapshot(ctx, group, snapshot.Manual)
	if err != nil {
		return Snapshot{}, err
	}
	s := describeCopy(datadir.Copy{Copy: taken, OnNode: true})
	var notices []string
	if err := c.cfg.Data.Share(ctx, group, taken); err != nil {
		notices = append(notices, fmt.Sprintf("it is only on the node: %v", err))
	}
	s.InBucket = r.Release.Manifest.Data.Replicate && len(notices) == 0
	for _, dependency := range group.Dependencies {
		notices = append(notices, fmt.Sprintf("%s was copied with it", dependency.Name))
	}
	for _, what := range group.Uncovered {
		notices = append(notices, "it does not cover "+what)
	}
	s.Notice = strings.Join(notices, "; ")
	return s, nil
}

// RemoveSnapshot deletes a snapshot, and the copies of dependencies that were taken with it.
func (c *Control) RemoveSnapshot(ctx context.Context, n name.Instance, id name.ID) (Snapshot, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return Snapshot{}, err
	}
	dropped, err := c.cfg.Data.Drop(ctx, r, id)
	return describeCopy(datadir.Copy{Copy: dropped}), err
}

func checkMoment(m datadir.Moment) error {
	switch {
	case m.Snapshot != 0 && !m.At.IsZero():
		return fault.Invalid.Errorf("give a snapshot or a time, not both")
	case m.At.After(time.Now().Add(time.Minute)):
		return fault.Invalid.Errorf("%s is yet to come", m.At.Format(time.RFC3339))
	}
	return nil
}

// momentToCopy returns the moment from which to copy a group's data. If the user named no
// moment, it takes a snapshot now, unless the bucket's copy is the current one.
func (c *Control) momentToCopy(ctx context.Context, g datadir.Group, m datadir.Moment) (datadir.Moment, error) {
	if m != (datadir.Moment{}) || len(g.Dependencies) == 0 && c.cfg.Data.Status(g.Own.ID).Parked {
		return m, checkMoment(m)
	}
	taken, err := c.cfg.Data.Snapshot(ctx, g, snapshot.Export)
	return datadir.Moment{Snapshot: taken.ID}, err
}

// PullData writes an instance's data to w as a gzipped tar. The zero moment means now.
func (c *Control) PullData(ctx context.Context, n name.Instance, m datadir.Moment, w io.Writer) error {
	r, err := c.resolveOwned(n)
	if err != nil {
		return err
	}
	if m, err = c.momentToCopy(ctx, datadir.Group{Own: r}, m); err != nil {
		return err
	}
	staged, err := c.cfg.Data.Stage(ctx, r, m)
	if err != nil {
		return err
	}
	defer c.cfg.Data.Discard(staged)
	return bundle.Archive(w, staged.Dir, datadir.KeepsOwners(r))
}

// Verified says that the bucket's latest copy of an instance has been restored, and is sound.
type Verified struct {
	Instance name.Instance `json:"instance"`
	// At is the time that the copy shows. It is null if the instance has never run, and so has no copy.
	At        *time.Time `json:"at"`
	Files     int        `json:"files"`
	Bytes     int64      `json:"bytes"`
	Databases int        `json:"databases"` // how many passed SQLite's integrity check
	// Unchecked counts the databases that only the app can check, for example
	// because they use its own collations.
	Unchecked int `json:"unchecked"`
}

// VerifyData restores the bucket's latest copy of an instance to a scratch directory, and checks it.
func (c *Control) VerifyData(ctx context.Context, n name.Instance) (Verified, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return Verified{}, err
	}
	v, err := c.cfg.Data.Verify(ctx, r)
	return Verified{Instance: n, At: timeOrNil(v.At), Files: v.Files, Bytes: v.Bytes, Databases: v.Databases, Unchecked: v.Unchecked}, err
}
