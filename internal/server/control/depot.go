package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// ensureRelease makes a release ready to run on this node. It fetches any files
// or image that the node lacks, and verifies them.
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

// publish uploads a release to the bucket for the other nodes. It comes before
// the release is added to the catalog.
func (c *Control) publish(ctx context.Context, release *catalog.Release) error {
	if err := c.cfg.ReleaseCache.Publish(ctx, release); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return nil
}

// discardCopies deletes the files of releases that another node has pruned or removed.
func (c *Control) discardCopies(app name.App, pruned []*catalog.Release) error {
	err := c.removeReleases(pruned)
	left, failure := c.cfg.Workspace.Releases(app) // A launch may still be running one of the releases.
	return errors.Join(err, failure, c.removeIfBare(app, failure == nil && len(left) == 0))
}
