package releases

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Ensure makes a release ready to run on this node. It fetches any files
// or image that the node lacks, and verifies them.
func (c *Controller) Ensure(ctx context.Context, release *catalog.Release) error {
	c.cfg.ReleaseCache.MarkForRecheck(release)
	if err := c.cfg.ReleaseCache.Fetch(ctx, release); err != nil {
		return err
	}
	if err := c.cfg.Files.Verify(ctx, release); err != nil || release.Image == "" {
		return err
	}
	return c.cfg.Images.CheckImage(ctx, release)
}

// discardCopies deletes the files of releases that another node has pruned or removed.
func (c *Controller) discardCopies(app name.App, pruned []*catalog.Release) error {
	err := c.removeReleases(pruned)
	left, failure := c.cfg.Workspace.Releases(app) // A launch may still be running one of the releases.
	if failure != nil || len(left) > 0 {
		return errors.Join(err, failure)
	}
	return errors.Join(err, c.RemoveIfBare(app))
}

// Images builds, checks, runs and removes the images of releases that run in containers.
type Images interface {
	runner.Runner
	MakeImage(ctx context.Context, r *catalog.Release, dir string, secrets map[string][]byte, say func([]string)) (id string, _ manifest.ImageFacts, _ error)
	CheckImage(context.Context, *catalog.Release) error
	ImageNamed(ctx context.Context, name string) (id string)
	RemoveImage(*catalog.Release) error
}

// DropImages lets the container engine remove the images of releases that have been removed.
func (c *Controller) DropImages(releases ...*catalog.Release) {
	for _, r := range releases {
		if r.Image == "" {
			continue
		}
		if err := c.cfg.Images.RemoveImage(r); err != nil {
			c.cfg.Log.Warn("the image of a removed release remains", "app", r.App, "image", r.Image, "error", err)
		}
	}
}

// Preparation asks a node to have a release ready to run.
type Preparation struct {
	App    name.App     `json:"app"`
	Number name.Release `json:"number"`
	Ports  bool         `json:"ports,omitzero"` // also check that the node can publish the release's TCP ports
}

// PrepareEach asks several nodes at once to have releases ready. It is no error if a node
// does not answer: that node fetches the releases once it is back.
func (c *Controller) PrepareEach(ctx context.Context, wanted map[name.ID][]Preparation) error {
	ask := func(node name.ID) []Preparation { return wanted[node] }
	for _, reply := range c.calls.prepare.CallEach(ctx, slices.Collect(maps.Keys(wanted)), ask) {
		if reply.Err != nil && !errors.Is(reply.Err, rpc.ErrSilent) {
			return fmt.Errorf("on node %s: %w", c.cfg.Lookup.NameOf(reply.Node), reply.Err)
		}
	}
	return nil
}

// PrepareOn asks one node to have releases ready.
func (c *Controller) PrepareOn(ctx context.Context, node name.ID, wanted []Preparation) error {
	_, err := c.calls.prepare.Call(ctx, node, wanted)
	return err
}

func (c *Controller) prepareHere(ctx context.Context, all []Preparation) (rpc.None, error) {
	for _, wanted := range all {
		release := c.cfg.Catalog.Release(wanted.App, wanted.Number)
		if release == nil {
			return rpc.None{}, lookup.ErrNoRelease(wanted.App, wanted.Number)
		}
		var err error
		if c.cfg.ReleaseCache.MayFetch(release) { // Otherwise this worker fetches it once an instance has arrived.
			err = c.Ensure(ctx, release)
		}
		if err == nil && wanted.Ports && len(release.Manifest.TCP) > 0 {
			err = c.cfg.Ports.Check(release.Manifest)
		}
		if err != nil {
			return rpc.None{}, err
		}
	}
	return rpc.None{}, nil
}
