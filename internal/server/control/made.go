package control

import (
	"context"
	"errors"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// removeMade disposes of the instances that were made for a removed one.
func (c *Control) removeMade(ctx context.Context, removed name.Instance, deleteData bool) (err error) {
	for _, app := range c.cfg.Catalog.Apps() {
		if r, exists := c.cfg.Catalog.Resolve(manifest.Need{App: app}.For(removed)); exists && r.MadeFor == removed.App() {
			err = errors.Join(err, c.dispose(ctx, r.Name, deleteData))
		}
	}
	return err
}

// removeStranded does for this node's instances what a crash kept removeMade
// from doing. What the user asked is not known, so all data but previews' is kept.
func (c *Control) removeStranded(ctx context.Context) {
	for _, app := range c.cfg.Catalog.Apps() {
		for _, i := range c.cfg.Catalog.Instances(app) {
			if ctx.Err() != nil || i.Node != c.self() || !c.isStranded(i) {
				continue
			}
			if err := c.dispose(ctx, i.Name, false); err != nil && ctx.Err() == nil {
				c.cfg.Log.Warn("a removed instance's dependency remains: `torpor rm` removes it", "instance", i.Name, "error", err)
			}
		}
	}
}

// isStranded reports whether an instance was made for one that has gone.
func (c *Control) isStranded(i *catalog.Instance) bool {
	if i.MadeFor == "" {
		return false
	}
	_, exists := c.cfg.Catalog.Resolve(manifest.Need{App: i.MadeFor}.For(i.Name))
	return !exists
}

// dispose leaves a stranded instance to another namesake that needs it, or else removes it.
func (c *Control) dispose(ctx context.Context, n name.Instance, deleteData bool) error {
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		r, exists := c.cfg.Catalog.Resolve(n)
		if heir := c.neederOf(n); exists && heir != "" && c.isStranded(r.Instance) {
			left := *r.Instance
			left.MadeFor = heir.App()
			tx.PutInstance(&left)
		}
		return nil
	})
	if err == nil {
		_, err = c.removeInstance(ctx, n, deleteData, c.isStranded)
	}
	if fault.KindOf(err) == fault.NotFound { // Removing another may have taken it along.
		return nil
	}
	return err
}
