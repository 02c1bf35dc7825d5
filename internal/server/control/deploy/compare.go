package deploy

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Compare says what a deploy to an app's default instance, or to a preview, would meet. It changes nothing.
func (c *Controller) Compare(ctx context.Context, n name.Instance, asked types.Comparison) (types.Compared, error) {
	_, hasKeptData := c.cfg.Instances.KeptData(n.App())[n]
	found := types.Compared{Refusals: []string{}, HasKeptData: hasKeptData, MaxBytes: c.cfg.BundleLimits.Bytes, Domain: string(c.cfg.Site.Domain)}
	found.IsInstalled = c.isInstalled(ctx, n, asked.Digest)
	if asked.Manifest == "" {
		return found, nil
	}
	m, err := manifest.Parse(manifest.File, []byte(asked.Manifest))
	if err == nil && m.Name != n.App() {
		err = fault.Invalid.Errorf("the manifest names the app %s, not %s", m.Name, n.App())
	}
	if err != nil {
		return found, err
	}
	if refusals := c.cfg.Workspace.CheckAllowed(m); refusals != nil {
		found.Refusals = strings.Split(refusals.Error(), "\n")
	}
	return found, nil
}

// isInstalled reports whether the latest release of a bundle runs the same as the release that an instance's channel has. A
// build's context may differ in files that the image does not get. An image's name may have come to mean another image.
func (c *Controller) isInstalled(ctx context.Context, n name.Instance, digest string) bool {
	r, exists := c.cfg.Catalog.Resolve(n)
	if !exists {
		return false
	}
	installed := c.cfg.Catalog.Release(n.App(), r.Release.Number)
	var latest *catalog.Release
	for _, release := range c.cfg.Catalog.Releases(n.App()) {
		if release.Digest == digest && release.Preview == r.Release.Preview && (latest == nil || release.Number > latest.Number) {
			latest = release
		}
	}
	switch {
	case installed == nil || latest == nil:
		return false
	case !installed.Manifest.IsContainer():
		return installed.Digest == digest
	case installed.Manifest.Image != "" && !slices.Contains([]string{"", installed.Image}, c.cfg.Images.ImageNamed(ctx, installed.Manifest.Image)):
		return false
	}
	return latest.Image == installed.Image && reflect.DeepEqual(latest.Manifest, installed.Manifest)
}
