package nodes

import (
	"context"
	"io"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// State is the node's directory, as [statedir.State] documents it.
type State interface {
	Backup(ctx context.Context, w io.Writer, still func(snapshot func() error) ([]string, error)) error
	RotateKeys(distrust bool, rewrite func() error) error
	AdoptKeys(handover []byte) error
}

// Backup writes the node's own state as it is at one moment. It leaves out instances' data, logs, build
// caches, images, and releases that this node has not fetched. No app can be removed meanwhile.
func (c *Controller) Backup(ctx context.Context, w io.Writer) error {
	end, err := c.cfg.Releases.LockForMaintenance()
	if err != nil {
		return err
	}
	defer end()
	var unlocks []func()
	defer func() {
		for _, unlock := range unlocks {
			unlock()
		}
	}()
	return c.cfg.State.Backup(ctx, w, func(snapshot func() error) (dirs []string, err error) {
		err = c.cfg.Catalog.Update(ctx, func(*catalog.Tx) error {
			for _, app := range c.cfg.Catalog.Apps() {
				unlock, err := c.cfg.Releases.LockFilesForShipping(app)
				if err != nil {
					return err
				}
				unlocks = append(unlocks, unlock)
				for _, r := range c.cfg.Catalog.Releases(app) {
					dirs = append(dirs, c.cfg.Workspace.ReleaseDir(app, r.ID))
				}
			}
			// A node that is restored from the backup must know which instances had data,
			// so that it notices if that data is missing.
			c.cfg.Data.LookForNewData()
			if err := c.cfg.Journal.Flush(ctx); err != nil {
				return err
			}
			return snapshot()
		})
		return dirs, err
	})
}
