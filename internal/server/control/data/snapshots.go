package data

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
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

func describeCopy(c datadir.Copy) types.Snapshot {
	return types.Snapshot{ID: c.ID, At: c.At, Kind: string(c.Kind), Release: c.DataVersion.Newest(), Files: c.Files, Bytes: c.Bytes, OnNode: c.OnNode, InBucket: c.InBucket}
}

// Snapshots lists an instance's snapshots.
func (c *Controller) Snapshots(ctx context.Context, n name.Instance) (types.Snapshots, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Snapshots{}, err
	}
	history, err := c.cfg.Data.Snapshots.History(ctx, r)
	list := types.Snapshots{Snapshots: []types.Snapshot{}}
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
func (c *Controller) TakeSnapshot(ctx context.Context, n name.Instance) (types.Snapshot, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Snapshot{}, err
	}
	group := c.cfg.Data.Groups.GroupOf(r)
	taken, err := c.cfg.Data.Snapshots.Snapshot(ctx, group, snapshot.Manual)
	if err != nil {
		return types.Snapshot{}, err
	}
	s := describeCopy(datadir.Copy{Copy: taken, OnNode: true})
	var notices []string
	if err := c.cfg.Data.Snapshots.Share(ctx, group, taken); err != nil {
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
func (c *Controller) RemoveSnapshot(ctx context.Context, n name.Instance, id name.ID) (types.Snapshot, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Snapshot{}, err
	}
	dropped, err := c.cfg.Data.Snapshots.Drop(ctx, r, id)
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

// MomentToCopy returns the moment from which to copy a group's data. If the user named no
// moment, it takes a snapshot now, unless the bucket's copy is the current one.
func (c *Controller) MomentToCopy(ctx context.Context, g datadir.Group, m datadir.Moment) (datadir.Moment, error) {
	if m != (datadir.Moment{}) || len(g.Dependencies) == 0 && c.cfg.Data.Records.Status(g.Own.ID).Parked {
		return m, checkMoment(m)
	}
	taken, err := c.cfg.Data.Snapshots.Snapshot(ctx, g, snapshot.Export)
	return datadir.Moment{Snapshot: taken.ID}, err
}

// PullData writes an instance's data to w as a gzipped tar. The zero moment means now.
func (c *Controller) PullData(ctx context.Context, n name.Instance, at types.Moment, w io.Writer) error {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return err
	}
	m, err := c.MomentToCopy(ctx, datadir.Group{Own: r}, datadir.Moment(at))
	if err != nil {
		return err
	}
	staged, err := c.cfg.Data.Stager.Stage(ctx, r, m)
	if err != nil {
		return err
	}
	defer c.cfg.Data.Stager.Discard(staged)
	return bundle.Archive(w, staged.Dir, datadir.KeepsOwners(r))
}

// VerifyData restores the bucket's latest copy of an instance to a scratch directory, and checks it.
func (c *Controller) VerifyData(ctx context.Context, n name.Instance) (types.Verified, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Verified{}, err
	}
	v, err := c.cfg.Data.Verifier.Verify(ctx, r)
	return types.Verified{Instance: n, At: types.TimeOrNull(v.At), Files: v.Files, Bytes: v.Bytes, Databases: v.Databases, Unchecked: v.Unchecked}, err
}
