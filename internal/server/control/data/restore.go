package data

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const maxChangedListed = 20

// RestoreData puts the data of an instance, and of the dependencies that only it
// uses, back as it was at a moment. Requests wait meanwhile.
func (c *Controller) RestoreData(ctx context.Context, n name.Instance, asked types.Restore) (types.Restored, error) {
	moment := datadir.Moment(asked.Moment)
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err = cmp.Or(err, checkMoment(moment)); err != nil {
		return types.Restored{}, err
	}
	if moment == (datadir.Moment{}) {
		return types.Restored{}, fault.Invalid.Errorf("give a snapshot or a time; `torpor data ls %s` lists them", n)
	}
	plan, err := c.cfg.Data.Restorer.Plan(ctx, r, moment)
	if err != nil {
		return types.Restored{}, err
	}
	if plan.Gaps() != "" && !asked.Partial {
		return types.Restored{}, fault.Conflict.Errorf("that copy of %s does not cover %s, so nothing was changed: add --partial to restore the rest", n, plan.Gaps())
	}
	if err := c.cfg.Data.Stager.StageAll(ctx, plan.Parts); err != nil {
		return types.Restored{}, err
	}
	defer c.cfg.Data.Stager.DiscardAll(plan.Parts)
	locks, err := c.cfg.Data.Groups.Lock(ctx, plan.Instances())
	if err != nil {
		return types.Restored{}, err
	}
	err = c.cfg.Data.Restorer.Replace(ctx, plan.Parts, locks)
	locks.Unlock()
	if err != nil {
		return types.Restored{}, err
	}
	restored := c.DescribeRestore(ctx, plan.Parts)
	var notices []string
	switch was := plan.Parts[0].Staged.DataVersion.Newest(); {
	case was == 0:
	case was < r.Release.Number:
		notices = append(notices, fmt.Sprintf("the data is from %s, so %s will start on it as in a deploy, unless that release is halted", was, r.Release.Number))
	case was > r.Release.Number:
		notices = append(notices, fmt.Sprintf("%s has run on this data and may have migrated it, and %s is installed", was, r.Release.Number))
	}
	if plan.Gaps() != "" {
		notices = append(notices, "not restored: "+plan.Gaps())
	}
	restored.Notice = strings.Join(notices, "; ")
	return restored, nil
}

// PushData replaces an instance's data with an archive. Requests wait meanwhile. The
// archive is assumed to suit the same releases as the data that it replaces.
func (c *Controller) PushData(ctx context.Context, n name.Instance, files io.Reader) (types.Restored, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Restored{}, err
	}
	staged, err := c.cfg.Data.Stager.Receive(ctx, r, files, c.cfg.BundleLimits)
	if err != nil {
		return types.Restored{}, err
	}
	return c.replaceAlone(ctx, datadir.Part{Resolved: r, Staged: staged}, datadir.Lock.DataVersion)
}

// ResetData gives an instance an empty data directory, so that its release starts as it
// did the first time. The instance's dependencies keep their data.
func (c *Controller) ResetData(ctx context.Context, n name.Instance) (types.Restored, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Restored{}, err
	}
	staged, err := c.cfg.Data.Stager.Blank(ctx, r)
	if err != nil {
		return types.Restored{}, err
	}
	return c.replaceAlone(ctx, datadir.Part{Resolved: r, Staged: staged}, func(datadir.Lock) rollout.DataVersion { return rollout.DataVersion{} })
}

// replaceAlone replaces one instance's data with staged data. dataVersion says
// which releases count as having run on the new data.
func (c *Controller) replaceAlone(ctx context.Context, part datadir.Part, dataVersion func(datadir.Lock) rollout.DataVersion) (types.Restored, error) {
	defer c.cfg.Data.Stager.Discard(part.Staged)
	locks, err := c.cfg.Data.Groups.Lock(ctx, []catalog.Resolved{part.Resolved})
	if err != nil {
		return types.Restored{}, err
	}
	defer locks.Unlock()
	part.Staged.DataVersion = dataVersion(locks[0])
	parts := []datadir.Part{part}
	if err := c.cfg.Data.Restorer.Replace(ctx, parts, locks); err != nil {
		return types.Restored{}, err
	}
	return c.DescribeRestore(ctx, parts), nil
}

// DescribeRestore says what replacing the parts has done.
func (c *Controller) DescribeRestore(ctx context.Context, parts []datadir.Part) types.Restored {
	own := parts[0]
	restored := types.Restored{Instance: own.Name, At: types.TimeOrNull(own.Staged.At), FilesAt: types.TimeOrNull(own.Staged.FilesAt), Examples: []string{}}
	if own.Kept != 0 {
		restored.Kept = &own.Kept
	}
	for _, part := range parts[1:] {
		restored.Dependencies = append(restored.Dependencies, part.Name)
	}
	c.compare(ctx, own.Resolved, &restored, own.Moment.Snapshot)
	return restored
}

// compare adds to restored which files a snapshot's restore has changed, if it can find that out.
func (c *Controller) compare(ctx context.Context, r catalog.Resolved, restored *types.Restored, snapshot name.ID) {
	if restored.Kept == nil || snapshot == 0 {
		return
	}
	if changed, err := c.cfg.Data.Snapshots.Differences(ctx, r, *restored.Kept, snapshot); err == nil {
		restored.Changed, restored.Examples = new(len(changed)), append(restored.Examples, changed[:min(len(changed), maxChangedListed)]...)
	}
}
