package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/name"
)

// Removed is the result of a removal.
type Removed struct {
	Instances int      `json:"instances"`
	KeptData  []string `json:"kept_data"` // directories; at most the first 20
}

const maxKeptListed = 20

// RemoveInstance removes an instance and waits until nothing of it runs. With
// deleteData it deletes its data or, if there is no such instance any more,
// the data that was kept under its name.
func (c *Control) RemoveInstance(ctx context.Context, n name.Instance, deleteData bool) (Removed, error) {
	return c.remove(ctx, n.App(), deleteData, func(tx *catalog.Tx) ([]*catalog.Instance, []catalog.Leftover, error) {
		r, missing := c.resolve(n)
		if missing == nil {
			if !n.IsDefault() { // The default instance's secrets are the app's.
				tx.DeleteSecrets(n)
			}
			return []*catalog.Instance{r.Instance}, nil, nil
		}
		kept := slices.DeleteFunc(c.cfg.Catalog.Leftovers(n.App()), func(l catalog.Leftover) bool { return l.Instance != n })
		if !deleteData || len(kept) == 0 {
			return nil, nil, missing
		}
		return nil, kept, nil
	})
}

// RemoveApp is RemoveInstance for all of an app's instances, and also removes
// its releases, channels and secrets.
func (c *Control) RemoveApp(ctx context.Context, app name.App, deleteData bool) (Removed, error) {
	unlock, err := c.files.forDeleting(app)
	if err != nil {
		return Removed{}, err
	}
	defer unlock()
	removed, err := c.remove(ctx, app, deleteData, func(tx *catalog.Tx) ([]*catalog.Instance, []catalog.Leftover, error) {
		cat := c.cfg.Catalog
		releases, secrets, kept := cat.Releases(app), cat.AllSecrets(app), cat.Leftovers(app)
		if len(releases)+len(secrets) == 0 && (!deleteData || len(kept) == 0) {
			return nil, nil, fault.NotFound.Errorf("there is no app %s", app)
		}
		for _, r := range releases {
			tx.DeleteRelease(r)
		}
		for channel := range cat.Channels(app) {
			tx.DeleteChannel(app, channel)
		}
		for scope := range secrets {
			tx.DeleteSecrets(scope)
		}
		return cat.Instances(app), kept, nil
	})
	if err != nil {
		return Removed{}, err
	}
	return removed, c.cfg.Workspace.Prune(app, nil)
}

// remove removes the instances that choose returns, along with whatever it
// deletes itself. It also returns the kept data that deleteData is to cover.
// What must still be deleted is in the catalog first, so a crash loses nothing.
func (c *Control) remove(ctx context.Context, app name.App, deleteData bool,
	choose func(*catalog.Tx) ([]*catalog.Instance, []catalog.Leftover, error),
) (Removed, error) {
	ctx = context.WithoutCancel(ctx) // A user who gives up must not leave it half done.
	var fresh []catalog.Leftover
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		instances, kept, err := choose(tx)
		fresh = nil
		for _, i := range instances {
			tx.DeleteInstance(i.Name)
			fresh = append(fresh, catalog.Leftover{Instance: i.Name, ID: i.ID, Removed: time.Now().UTC()})
		}
		for _, l := range slices.Concat(kept, fresh) {
			l.Delete = l.Delete || deleteData
			tx.PutLeftover(l)
		}
		return err
	})
	if err != nil {
		return Removed{}, err
	}
	if err := c.cfg.Supervisor.Forget(ctx, leftoverIDs(fresh)); err != nil {
		return Removed{}, err
	}
	removed := Removed{Instances: len(fresh), KeptData: []string{}}
	for _, l := range fresh {
		if !deleteData && len(removed.KeptData) < maxKeptListed && c.hasData(l) {
			removed.KeptData = append(removed.KeptData, c.dataDir(l))
		}
	}
	return removed, c.clearLeftovers(ctx, app, fresh)
}

// clearLeftovers deletes the data that is marked for it, and drops the records
// of those among stopped that never had any.
func (c *Control) clearLeftovers(ctx context.Context, app name.App, stopped []catalog.Leftover) error {
	doomed := slices.DeleteFunc(c.cfg.Catalog.Leftovers(app), func(l catalog.Leftover) bool { return !l.Delete })
	// Another removal may still be stopping some of them.
	if err := c.cfg.Supervisor.Forget(ctx, leftoverIDs(doomed)); err != nil {
		return err
	}
	for _, l := range doomed {
		if err := bundle.Remove(c.dataDir(l)); err != nil {
			return fmt.Errorf("delete the data of %s: %w", l.Instance, err)
		}
	}
	return c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		for _, l := range slices.Concat(doomed, stopped) {
			if !c.hasData(l) {
				tx.DeleteLeftover(l)
			}
		}
		return nil
	})
}

// Tidy finishes the removals, and clears away the shipments, that the node
// before this one died in the middle of.
func (c *Control) Tidy(ctx context.Context) error {
	apps, err := c.cfg.Workspace.Apps()
	for _, app := range apps {
		unlock, busy := c.files.forDeleting(app)
		if busy != nil {
			continue
		}
		var keep []name.ID
		for _, r := range c.cfg.Catalog.Releases(app) {
			keep = append(keep, r.ID)
		}
		err = errors.Join(err, c.clearLeftovers(ctx, app, nil), c.cfg.Workspace.Prune(app, keep))
		unlock()
	}
	return err
}

func (c *Control) dataDir(l catalog.Leftover) string {
	return c.cfg.Workspace.DataDir(l.Instance, l.ID)
}

func (c *Control) hasData(l catalog.Leftover) bool {
	_, err := os.Lstat(c.dataDir(l))
	return !errors.Is(err, os.ErrNotExist)
}

func leftoverIDs(leftovers []catalog.Leftover) []name.ID {
	ids := make([]name.ID, len(leftovers))
	for n, l := range leftovers {
		ids[n] = l.ID
	}
	return ids
}
