package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/secrets"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// publish uploads a release to the bucket for the other nodes. It comes before
// the release is added to the catalog.
func (c *Controller) publish(ctx context.Context, release *catalog.Release) error {
	if err := c.cfg.ReleaseCache.Publish(ctx, release); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return nil
}

// Ship unpacks a bundle, builds it, uploads it to the bucket, and adds it to the catalog as a new
// release. It changes nothing that serves. After an error nothing of the release is left.
func (c *Controller) Ship(ctx context.Context, s types.Shipment) (types.Release, error) {
	if err := c.cfg.Root.CanSign(); err != nil {
		return types.Release{}, err
	}
	if s.Preview != "" {
		var end func()
		ctx, end = c.cfg.Releases.BeginPreviewShipment(ctx, s.Preview)
		defer end()
	}
	unlock, err := c.cfg.Releases.LockFilesForShipping(s.App)
	if err != nil {
		return types.Release{}, err
	}
	defer unlock()
	release := &catalog.Release{App: s.App, ID: name.NewID(), Preview: s.Preview, Commit: s.Commit}
	defer c.cfg.ReleaseCache.Pin(release)()
	dir, err := c.cfg.Workspace.NewRelease(ctx, s.App, release.ID)
	if err != nil {
		return types.Release{}, err
	}
	var stored types.Release
	warnings, err := c.makeFiles(ctx, s, release, dir)
	if err = cmp.Or(context.Cause(ctx), err); err == nil {
		// If the outcome were unknown, the files of a stored release could be removed below.
		stored, err = c.AddRelease(context.WithoutCancel(ctx), release)
	}
	// Keep the files. If the release was not stored after all, they are removed at the node's next start.
	if errors.Is(err, catalog.ErrUnknown) {
		return types.Release{}, err
	}
	if err != nil {
		c.cfg.ReleaseCache.Abandon(release)
		c.cfg.Releases.DropImages(release)
		return types.Release{}, errors.Join(err, fstree.Remove(dir))
	}
	c.cfg.Releases.PruneSoon(s.App)
	stored.Warnings = warnings
	return stored, nil
}

func (c *Controller) makeFiles(ctx context.Context, s types.Shipment, release *catalog.Release, dir string) (warnings []string, err error) {
	if err := c.unpack(s, release, dir); err != nil {
		return nil, err
	}
	limits := auth.CallerOf(ctx).Grant
	if err := cmp.Or(c.checkNeedsAreGranted(limits, release.Manifest), c.cfg.Settings.CheckAuthServer(limits, s.App.Default(), release.Manifest)); err != nil {
		return nil, err
	}
	// Refuse now what the promotion would refuse, so that the user does not wait for a build first.
	req := promotion{app: s.App, channel: s.Channel, preview: s.Preview, limits: limits}
	if s.Channel != "" || s.Preview != "" {
		m := *release.Manifest
		if m.IsService() { // A project's services are all shipped before any is promoted.
			m.Needs = nil
		}
		if _, err := c.planFollowers(req, &m); err != nil {
			return nil, err
		}
	}
	if warnings, err = c.cfg.Workspace.CheckMounts(ctx, release.Manifest, s.Preview != ""); err != nil {
		return nil, err
	}
	if !release.Manifest.Build.IsZero() || release.Manifest.IsContainer() {
		if err := c.build(ctx, s, release); err != nil {
			return nil, err
		}
	}
	if release.Sealed, err = c.cfg.Workspace.SealRelease(ctx, release); err != nil {
		return nil, err
	}
	release.Answers |= probesOfFiles(dir)
	return slices.Concat(warnings, c.cfg.Secrets.Unused(release), c.cfg.Settings.Warnings(release.Manifest)), c.publish(ctx, release)
}

func (c *Controller) unpack(s types.Shipment, release *catalog.Release, dir string) error {
	summary, err := bundle.Unpack(s.Bundle, dir, c.cfg.BundleLimits)
	if err != nil {
		return err
	}
	if sent := s.Digest(); sent != "" && sent != summary.Digest {
		return fault.Invalid.Errorf("the bundle was damaged on its way: it was sent with the digest %.80q, and has %s; send it again", sent, summary.Digest)
	}
	release.Digest = summary.Digest
	release.Files = summary.Files
	release.Bytes = summary.Bytes
	if release.Manifest, err = readManifest(dir, s.App); err != nil || s.Swap == "" {
		return err
	}
	release.Manifest.Deploy.Swap = s.Swap
	if err := release.Manifest.Validate(); err != nil {
		return fmt.Errorf("--swap: %w", err)
	}
	return nil
}

func readManifest(dir string, app name.App) (*manifest.Manifest, error) {
	f, err := os.OpenInRoot(dir, manifest.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Invalid.Errorf("the bundle has no %s at its top", manifest.File)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, manifest.MaxSize+1))
	if err != nil {
		return nil, fault.Invalid.Errorf("read the bundle's %s: %w", manifest.File, errors.Unwrap(err))
	}
	m, err := manifest.Parse(manifest.File, data)
	if err == nil && m.Name != app {
		err = fault.Invalid.Errorf("the bundle's %s names the app %s, not %s", manifest.File, m.Name, app)
	}
	return m, err
}

func (c *Controller) build(ctx context.Context, s types.Shipment, release *catalog.Release) error {
	leave, err := c.builds.enter(ctx, release.App, s.Output)
	if err != nil {
		return err
	}
	defer leave()
	ctx, cancel := context.WithTimeoutCause(ctx, c.cfg.BuildTimeout,
		fmt.Errorf("it took more than %s, which `serve --build-timeout` sets", human.Duration(c.cfg.BuildTimeout)))
	defer cancel()

	if release.Manifest.IsContainer() {
		return c.makeImage(ctx, s, release)
	}
	spec, err := c.cfg.Workspace.Build(ctx, release, c.cfg.Catalog.Secrets(secrets.ScopeOf(release)).Next())
	if err != nil {
		return err
	}
	exit, err := runner.Run(ctx, c.cfg.Runner, spec, func(_ time.Time, lines []string) { s.Output(lines) })
	if err == nil && !exit.OK() {
		err = fmt.Errorf("it %s", exit)
	}
	if err != nil {
		return fault.Failed.Errorf("the build failed: %w; nothing was changed", err)
	}
	return nil
}

// AddRelease gives the next number to a release whose files are in place, and adds it to the catalog.
func (c *Controller) AddRelease(ctx context.Context, release *catalog.Release) (types.Release, error) {
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		numbering := c.cfg.Catalog.Numbering(release.App)
		numbering.Last++
		if release.Manifest.Holds() {
			numbering.LastHold = numbering.Last
		}
		if release.Manifest.HoldsForData() {
			numbering.LastDataHold = numbering.Last
		}
		release.LastDataHold = numbering.LastDataHold
		release.Platform = string(membership.Platform(runtime.GOOS, runtime.GOARCH))
		release.Number = numbering.Last
		release.LastHold = numbering.LastHold
		release.Created = time.Now().UTC()
		tx.PutNumbering(release.App, numbering)
		tx.PutRelease(release)
		return nil
	})
	return describeRelease(release, rollout.AppState{}), err
}
