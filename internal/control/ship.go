package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/runner"
)

// Release describes a release.
type Release struct {
	App      name.App       `json:"app"`
	Release  name.Release   `json:"release"`
	Created  time.Time      `json:"created"`
	Digest   string         `json:"digest"`
	Files    int            `json:"files"`
	Bytes    int64          `json:"bytes"`
	Channels []name.Channel `json:"channels"` // those that point to it
}

// Shipment is a bundle that is to become a release.
type Shipment struct {
	App    name.App
	Bundle io.Reader
	// Channel, unless empty, is where the release is meant to go. Hosts that it
	// could not claim there are refused before the build.
	Channel name.Channel
	Output  func(lines []string) // gets what the build prints
}

// Ship unpacks, builds and stores a release. It touches nothing that serves,
// and after an error nothing of the release is left.
func (c *Control) Ship(ctx context.Context, s Shipment) (Release, error) {
	unlock, err := c.files.forShipping(s.App)
	if err != nil {
		return Release{}, err
	}
	defer unlock()
	release := &catalog.Release{App: s.App, ID: name.NewID()}
	dir, err := c.cfg.Workspace.NewRelease(ctx, s.App, release.ID)
	if err != nil {
		return Release{}, err
	}
	if err := c.makeFiles(ctx, s, release, dir); err != nil {
		return Release{}, errors.Join(err, bundle.Remove(dir))
	}
	// The outcome must be known, or the files of a stored release could be removed.
	stored, err := c.AddRelease(context.WithoutCancel(ctx), release)
	if err != nil {
		return Release{}, errors.Join(err, bundle.Remove(dir))
	}
	return stored, nil
}

func (c *Control) makeFiles(ctx context.Context, s Shipment, release *catalog.Release, dir string) error {
	summary, err := bundle.Unpack(s.Bundle, dir, c.cfg.BundleLimits)
	if err != nil {
		return err
	}
	release.Digest, release.Files, release.Bytes = summary.Digest, summary.Files, summary.Bytes
	if release.Manifest, err = readManifest(dir, s.App); err != nil {
		return err
	}
	if s.Channel != "" {
		if _, err := c.planChannel(s.Channel, release.Manifest); err != nil {
			return err
		}
	}
	if !release.Manifest.Build.IsZero() {
		if err := c.build(ctx, release, s.Output); err != nil {
			return err
		}
	}
	return c.cfg.Workspace.SealRelease(ctx, s.App, release.ID)
}

func readManifest(dir string, app name.App) (*manifest.Manifest, error) {
	f, err := os.OpenInRoot(dir, manifest.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Invalid.Errorf("the bundle has no %s at its top", manifest.File)
	} else if err != nil {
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

func (c *Control) build(ctx context.Context, release *catalog.Release, output func([]string)) error {
	select {
	case c.building <- struct{}{}:
		defer func() { <-c.building }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.cfg.BuildTimeout,
		fmt.Errorf("it took more than %s, which `serve --build-timeout` sets", human.Duration(c.cfg.BuildTimeout)))
	defer cancel()

	secrets := c.cfg.Catalog.Secrets(release.App.Default())
	spec, err := c.cfg.Workspace.Build(ctx, release.ID, release.Manifest, secrets.Next())
	if err != nil {
		return err
	}
	exit, err := runner.Run(ctx, c.cfg.Runner, spec, func(_ time.Time, lines []string) { output(lines) })
	if err == nil && !exit.OK() {
		err = fmt.Errorf("it %s", exit)
	}
	if err != nil {
		return fault.Failed.Errorf("the build failed: %w; nothing was changed", err)
	}
	return nil
}

// AddRelease numbers and stores a release whose files are in place.
func (c *Control) AddRelease(ctx context.Context, release *catalog.Release) (Release, error) {
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		release.Number, release.Created = 1, time.Now().UTC()
		if earlier := c.cfg.Catalog.Releases(release.App); len(earlier) > 0 {
			release.Number = earlier[len(earlier)-1].Number + 1
		}
		tx.PutRelease(release)
		return nil
	})
	return describeRelease(release, nil), err
}

// Releases returns an app's releases, oldest first.
func (c *Control) Releases(app name.App) ([]Release, error) {
	channels := c.cfg.Catalog.Channels(app)
	var all []Release
	for _, r := range c.cfg.Catalog.Releases(app) {
		all = append(all, describeRelease(r, channels))
	}
	if all == nil {
		return nil, errNoApp(app)
	}
	return all, nil
}

func describeRelease(r *catalog.Release, channels map[name.Channel]catalog.Channel) Release {
	d := Release{
		App: r.App, Release: r.Number, Created: r.Created,
		Digest: r.Digest, Files: r.Files, Bytes: r.Bytes, Channels: []name.Channel{},
	}
	for channel, pointer := range channels {
		if pointer.Release == r.Number {
			d.Channels = append(d.Channels, channel)
		}
	}
	slices.Sort(d.Channels)
	return d
}
