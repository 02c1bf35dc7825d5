package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// newIDs remembers the ids of the instances that a promotion makes. A catalog update may run
// its function several times, and each run must give an instance the same id.
type newIDs map[name.Instance]name.ID

// keep gives a new instance the id that it got in the first run. An instance
// that reuses kept data has that data's id already.
func (ids newIDs) keep(i *catalog.Instance) {
	if !i.Reused {
		i.ID = cmp.Or(ids[i.Name], i.ID)
		ids[i.Name] = i.ID
	}
}

// recipients returns the instances that get a seed, or copied data, with a promotion.
func (c *Controller) recipients(tx *catalog.Tx, req promotion, release *catalog.Release, followers []*catalog.Instance) ([]catalog.Resolved, error) {
	if req.copied != nil {
		return c.addDependencyCopies(tx, req, catalog.Resolved{Instance: followers[0], Release: release})
	}
	if req.Seed == 0 {
		return nil, nil
	}
	target := cmp.Or(req.preview, req.app.Default())
	at := slices.IndexFunc(followers, func(i *catalog.Instance) bool { return i.Name == target })
	if at < 0 {
		return nil, fault.Conflict.Errorf("a seed is for the instance %s, and no such one follows channel %s", target, req.channel)
	}
	return []catalog.Resolved{{Instance: followers[at], Release: release}}, nil
}

// errDryRun aborts a catalog update that ran only to find out whether it would be refused.
var errDryRun = errors.New("the change was only rehearsed")

// installDataAndCommit commits a promotion, after installing any seed or copied data. change
// makes the promotion's writes, and returns the instances that get data.
//
// A catalog update may run several times and blocks all other updates, so data must not be copied
// inside it. But a new instance must not start without its data either. So the change first runs as a
// dry run, then the data is installed, and only then is the change committed.
func (c *Controller) installDataAndCommit(ctx context.Context, req promotion, change func(*catalog.Tx) ([]catalog.Resolved, error)) error {
	var installed []catalog.Resolved
	if req.copied != nil || req.Seed != 0 {
		err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) (err error) {
			installed, err = change(tx)
			return cmp.Or(err, errDryRun)
		})
		if !errors.Is(err, errDryRun) {
			return err
		}
		if err := c.installData(ctx, req, installed); err != nil {
			return errors.Join(err, c.discardInstalled(ctx, req, installed))
		}
		ctx = context.WithoutCancel(ctx) // If the outcome were unknown, the data of an instance that now exists could be discarded.
	}
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		recipients, err := change(tx)
		if err == nil && !slices.EqualFunc(recipients, installed, func(a, b catalog.Resolved) bool { return a.ID == b.ID && a.Node == b.Node }) {
			return fault.Conflict.Errorf("%s has been made, moved or removed meanwhile, so nothing was deployed: try again", installed[0].Name)
		}
		return err
	})
	switch {
	case err == nil || installed == nil || errors.Is(err, catalog.ErrUnknown):
		return err
	case req.ids[installed[0].Name] != installed[0].ID: // The instance existed before, so its app may be using the files already.
		return fmt.Errorf("%w; the seed is in the data of %s by now, so leave --seed out next time", err, installed[0].Name)
	}
	return errors.Join(err, c.discardInstalled(ctx, req, installed))
}

func (c *Controller) installData(ctx context.Context, req promotion, recipients []catalog.Resolved) error {
	for n, r := range recipients {
		var err error
		if req.copied != nil {
			staged := req.copied[n].Staged
			err = c.cfg.Supervisor.ImportState(ctx, r.Instance, lifecycle.Facts{InstanceState: rollout.InstanceState{Migrated: staged.DataVersion.Migrated}}, nil)
			if err == nil {
				err = c.cfg.Workspace.ReplaceData(ctx, r, staged.Seed())
			}
		} else if err = c.checkEmpty(r.Instance); err == nil {
			err = c.cfg.Workspace.PlantSeed(ctx, r.Instance, req.Seed)
		}
		if err != nil {
			return err
		}
		c.cfg.Data.Records.LookForData(r.Instance)
	}
	return nil
}

// discardInstalled deletes the data and the state of the instances that a failed promotion would have made.
func (c *Controller) discardInstalled(ctx context.Context, req promotion, installed []catalog.Resolved) (err error) {
	ctx = context.WithoutCancel(ctx)
	for _, r := range installed {
		if req.ids[r.Name] == r.ID {
			err = errors.Join(err, c.cfg.Data.Transfers.Forget(ctx, catalog.Tombstone{Instance: r.Name, ID: r.ID}), c.cfg.Supervisor.Forget(ctx, []name.ID{r.ID}))
		}
	}
	return err
}
