package deploy

import (
	"context"
	"io"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// AddSeed stores a bundle of files, which a promotion will put in an instance's data directory. The instance
// need not exist yet. If it has data already, AddSeed refuses before it reads the bundle.
func (c *Controller) AddSeed(ctx context.Context, n name.Instance, files io.Reader) (seed types.Seed, err error) {
	unlock, err := c.cfg.Releases.LockFilesForShipping(n.App())
	if err != nil {
		return seed, err
	}
	defer unlock()
	if len(c.cfg.Catalog.Releases(n.App())) == 0 {
		return seed, lookup.ErrNoApp(n.App())
	}
	if r, exists := c.cfg.Catalog.Resolve(n); exists {
		if err := c.checkEmpty(r.Instance); err != nil {
			return seed, err
		}
	}
	seed.ID, err = c.cfg.Workspace.AddSeed(ctx, n.App(), files, c.cfg.BundleLimits)
	return seed, err
}

func (c *Controller) checkEmpty(i *catalog.Instance) error {
	if err := c.cfg.Lookup.CheckOwned(i); err != nil {
		return err
	}
	if status := c.cfg.Data.Records.Status(i.ID); status.Parked || status.InBucket && !c.cfg.Data.Records.IsOnNode(i) {
		return fault.Conflict.Errorf("%s has data in the bucket, so --seed was refused and nothing was deployed: leave it out", i.Name)
	}
	return c.cfg.Workspace.CheckEmpty(i)
}
