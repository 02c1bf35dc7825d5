package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// makeImage builds or pulls a release's image, and completes the manifest with the image's ports and volumes.
func (c *Controller) makeImage(ctx context.Context, s types.Shipment, release *catalog.Release) error {
	secrets, err := c.cfg.Secrets.ForBuild(release)
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	dir := c.cfg.Workspace.ReleaseDir(release.App, release.ID)
	id, facts, err := c.cfg.Images.MakeImage(ctx, release, dir, secrets, s.Output)
	if err == nil && release.Manifest.Dockerfile != "" {
		err = bundle.Trim(dir)
	}
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	release.Image = id
	release.Answers = probesOfImage(facts)
	if err := release.Manifest.Complete(facts); err != nil {
		return fmt.Errorf("with the image's own ports and volumes: %w", err)
	}
	release.NoDataDir = ignoresData(release.Manifest, facts)
	return c.cfg.Instances.CheckDataDirKept(release, slices.DeleteFunc(c.cfg.Catalog.Instances(s.App), func(i *catalog.Instance) bool { return !isMeantFor(s, i) }))
}

// ignoresData reports whether a container would not be told about /data through
// DATA_DIR, and its manifest does not set that variable on purpose.
func ignoresData(m *manifest.Manifest, image manifest.ImageFacts) bool {
	_, chosen := m.Env[manifest.DataVariable]
	told, _ := m.ValueIn(image, manifest.DataVariable)
	return !chosen && told != manifest.ContainerData
}

// isMeantFor reports whether a shipment is for an instance, or could be promoted to it.
func isMeantFor(s types.Shipment, i *catalog.Instance) bool {
	if s.Preview != "" {
		return i.Name == s.Preview
	}
	return i.Channel == s.Channel || s.Channel == "" && !i.IsPreview()
}
