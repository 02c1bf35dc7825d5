package instances

import (
	"context"
	"errors"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// removeDependencies removes the dependencies that were made for an instance which has just been removed.
func (c *Controller) removeDependencies(ctx context.Context, removed name.Instance, deleteData bool) (err error) {
	for _, app := range c.cfg.Catalog.Apps() {
		if r, exists := c.cfg.Catalog.Resolve(manifest.Need{App: app}.For(removed)); exists && r.MadeFor == removed.App() {
			err = errors.Join(err, c.removeOrphan(ctx, r.Name, deleteData))
		}
	}
	return err
}

// removeOrphans removes the dependencies whose dependent has gone, as after a crash in the middle of a
// removal. Whether the user asked to delete data is not known, so only previews' data is deleted.
func (c *Controller) removeOrphans(ctx context.Context) {
	for _, app := range c.cfg.Catalog.Apps() {
		for _, i := range c.cfg.Catalog.Instances(app) {
			if ctx.Err() != nil || !c.isOrphan(i) || !c.cfg.Lookup.LooksAfter(i) {
				continue
			}
			if err := c.removeOrphan(ctx, i.Name, false); err != nil && ctx.Err() == nil {
				c.cfg.Log.Warn("a removed instance's dependency remains: `torpor rm` removes it", "instance", i.Name, "error", err)
			}
		}
	}
}

// isOrphan reports whether an instance is a dependency that was made for an instance which no longer exists.
func (c *Controller) isOrphan(i *catalog.Instance) bool {
	if i.MadeFor == "" {
		return false
	}
	_, exists := c.cfg.Catalog.Resolve(manifest.Need{App: i.MadeFor}.For(i.Name))
	return !exists
}

// removeOrphan removes an orphaned dependency. If an instance of another app
// needs it too, it is kept for that one.
func (c *Controller) removeOrphan(ctx context.Context, n name.Instance, deleteData bool) error {
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		r, exists := c.cfg.Catalog.Resolve(n)
		if dependent := c.cfg.Lookup.DependentOf(n); exists && dependent != "" && c.isOrphan(r.Instance) {
			left := *r.Instance
			left.MadeFor = dependent.App()
			tx.PutInstance(&left)
		}
		return nil
	})
	if err == nil {
		_, err = c.removeInstance(ctx, n, deleteData, c.isOrphan)
	}
	if fault.KindOf(err) == fault.NotFound { // Removing another dependency may have removed this one too.
		return nil
	}
	return err
}
