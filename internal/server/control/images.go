package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Images builds, checks and removes the images of releases that run in containers.
type Images interface {
	MakeImage(ctx context.Context, r *catalog.Release, dir string, say func([]string)) (id string, _ manifest.ImageFacts, _ error)
	CheckImage(context.Context, *catalog.Release) error
	RemoveImage(*catalog.Release) error
}

// makeImage builds or pulls a release's image, and completes the manifest with the image's ports and volumes.
func (c *Control) makeImage(ctx context.Context, s Shipment, release *catalog.Release) error {
	id, facts, err := c.cfg.Images.MakeImage(ctx, release, c.cfg.Workspace.ReleaseDir(release.App, release.ID), s.Output)
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	release.Image = id
	if err := release.Manifest.Complete(facts); err != nil {
		return fmt.Errorf("with the image's own ports and volumes: %w", err)
	}
	release.NoDataDir = ignoresData(release.Manifest, facts)
	return c.checkDataDirKept(release, slices.DeleteFunc(c.cfg.Catalog.Instances(s.App), func(i *catalog.Instance) bool { return !s.isMeantFor(i) }))
}

// dropImages lets the container engine remove the images of releases that have been removed.
func (c *Control) dropImages(releases ...*catalog.Release) {
	for _, r := range releases {
		if r.Image == "" {
			continue
		}
		if err := c.cfg.Images.RemoveImage(r); err != nil {
			c.cfg.Log.Warn("the image of a removed release remains", "app", r.App, "image", r.Image, "error", err)
		}
	}
}
