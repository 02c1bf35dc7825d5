package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// ensureRelease makes a release ready on this node: it fetches what the node lacks, and checks it.
func (c *Control) ensureRelease(ctx context.Context, release *catalog.Release) error {
	c.cfg.ReleaseCache.Doubt(release)
	if err := c.cfg.ReleaseCache.Fetch(ctx, release); err != nil {
		return err
	}
	if err := c.cfg.Files.Verify(ctx, release); err != nil || release.Image == "" {
		return err
	}
	return c.cfg.Images.CheckImage(ctx, release)
}

// publish lets the other nodes have a release that is about to be recorded.
func (c *Control) publish(ctx context.Context, release *catalog.Release) error {
	if err := c.cfg.ReleaseCache.Publish(ctx, release); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return nil
}

// discardCopies deletes the files of releases that another node has pruned or removed.
func (c *Control) discardCopies(app name.App, doomed []*catalog.Release) error {
	err := c.removeReleases(doomed)
	left, failure := c.cfg.Workspace.Releases(app) // Something may still be running one.
	return errors.Join(err, failure, c.removeIfBare(app, failure == nil && len(left) == 0))
}
