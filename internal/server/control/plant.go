package control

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

// newIDs has the ids of the instances that a move makes, so that they are the same each time that its change is worked out.
type newIDs map[name.Instance]name.ID

// keep gives a new instance the id that it had the first time. One that takes over kept data has that data's.
func (ids newIDs) keep(i *catalog.Instance) {
	if !i.Reused {
		i.ID = cmp.Or(ids[i.Name], i.ID)
		ids[i.Name] = i.ID
	}
}

// recipients returns the instances that a move gives data to.
func (c *Control) recipients(tx *catalog.Tx, m move, release *catalog.Release, followers []*catalog.Instance) ([]catalog.Resolved, error) {
	if m.copied != nil {
		return c.enrolCopies(tx, m, catalog.Resolved{Instance: followers[0], Release: release})
	}
	if m.Seed == 0 {
		return nil, nil
	}
	target := cmp.Or(m.preview, m.app.Default())
	at := slices.IndexFunc(followers, func(i *catalog.Instance) bool { return i.Name == target })
	if at < 0 {
		return nil, fault.Conflict.Errorf("a seed is for the instance %s, and no such one follows channel %s", target, m.channel)
	}
	return []catalog.Resolved{{Instance: followers[at], Release: release}}, nil
}

// errRehearsed ends a change that was worked out only to see whether it would be refused.
var errRehearsed = errors.New("the change was only rehearsed")

// plantAndCommit commits a move's change, which returns its [Control.recipients]. A change may be worked out
// several times, and holds up every other meanwhile, so no data moves inside it. It is rehearsed, the data
// is put where no new instance can start without it, and only then is the change committed.
func (c *Control) plantAndCommit(ctx context.Context, m move, change func(*catalog.Tx) ([]catalog.Resolved, error)) error {
	var planted []catalog.Resolved
	if m.copied != nil || m.Seed != 0 {
		err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) (err error) {
			planted, err = change(tx)
			return cmp.Or(err, errRehearsed)
		})
		if !errors.Is(err, errRehearsed) {
			return err
		}
		if err := c.plant(ctx, m, planted); err != nil {
			return errors.Join(err, c.discardPlanted(ctx, m, planted))
		}
		ctx = context.WithoutCancel(ctx) // The outcome must be known, or an instance's data could be discarded.
	}
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		recipients, err := change(tx)
		if err == nil && !slices.EqualFunc(recipients, planted, func(a, b catalog.Resolved) bool { return a.ID == b.ID && a.Node == b.Node }) {
			return fault.Conflict.Errorf("%s has been made, moved or removed meanwhile, so nothing was deployed: try again", planted[0].Name)
		}
		return err
	})
	switch {
	case err == nil || planted == nil || errors.Is(err, catalog.ErrUnknown):
		return err
	case m.ids[planted[0].Name] != planted[0].ID: // Its app may be using the files already.
		return fmt.Errorf("%w; the seed is in the data of %s by now, so leave --seed out next time", err, planted[0].Name)
	}
	return errors.Join(err, c.discardPlanted(ctx, m, planted))
}

func (c *Control) plant(ctx context.Context, m move, recipients []catalog.Resolved) error {
	for n, r := range recipients {
		var err error
		if m.copied != nil {
			staged := m.copied[n].Staged
			err = c.cfg.Supervisor.ImportState(ctx, r.Instance, lifecycle.Facts{InstanceState: rollout.InstanceState{Migrated: staged.DataVersion.Migrated}}, nil)
			if err == nil {
				err = c.cfg.Workspace.ReplaceData(ctx, r, staged.Seed())
			}
		} else if err = c.checkEmpty(r.Instance); err == nil {
			err = c.cfg.Workspace.PlantSeed(ctx, r.Instance, m.Seed)
		}
		if err != nil {
			return err
		}
		c.cfg.Data.LookForData(r.Instance)
	}
	return nil
}

// discardPlanted deletes the data and the facts of the instances that a move was to make, and has not.
func (c *Control) discardPlanted(ctx context.Context, m move, planted []catalog.Resolved) (err error) {
	ctx = context.WithoutCancel(ctx)
	for _, r := range planted {
		if m.ids[r.Name] == r.ID {
			err = errors.Join(err, c.cfg.Data.Forget(ctx, catalog.Tombstone{Instance: r.Name, ID: r.ID}), c.cfg.Supervisor.Forget(ctx, []name.ID{r.ID}))
		}
	}
	return err
}
