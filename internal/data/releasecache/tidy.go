package releasecache

import (
	"context"
	"errors"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Discard deletes the files of some of an app's releases. Only App and ID are set in each release.
type Discard func(name.App, []*catalog.Release) error

// tidy removes this node's copies of an app's releases that the catalog no longer has.
func (c *Cache) tidy(ctx context.Context, app name.App, discard Discard) error {
	present, err := c.cfg.Workspace.Releases(app)
	if err != nil {
		return err
	}
	err = c.cfg.Workspace.RetireViews(app, func(release, _ name.ID) bool { return c.isWanted(app, release) })
	err = errors.Join(err, c.cfg.Workspace.Sweep(app))
	if unwanted := c.unwanted(app, present); len(unwanted) > 0 {
		err = errors.Join(err, discard(app, unwanted))
	}
	c.forgetGone(app)

	images, failure := c.cfg.Images.KeptImages(ctx)
	for _, r := range c.unwanted(app, images[app]) {
		err = errors.Join(err, c.cfg.Images.RemoveImage(r))
	}
	return errors.Join(err, failure)
}

func (c *Cache) unwanted(app name.App, ids []name.ID) (unwanted []*catalog.Release) {
	for _, id := range ids {
		if !c.isWanted(app, id) {
			unwanted = append(unwanted, &catalog.Release{App: app, ID: id})
		}
	}
	return unwanted
}

// isWanted reports whether a release is pinned or in the catalog. It checks the pins first,
// because a shipped release is unpinned only after the catalog has it.
func (c *Cache) isWanted(app name.App, id name.ID) bool {
	c.mu.Lock()
	pinned := c.pins[id] > 0
	c.mu.Unlock()
	return pinned || c.isRecorded(app, id)
}

func (c *Cache) forgetGone(app name.App) {
	recorded := c.cfg.Catalog.Releases(app)
	c.mu.Lock()
	defer c.mu.Unlock()
	for a := range c.here {
		if a.app == app && !slices.ContainsFunc(recorded, func(r *catalog.Release) bool { return r.ID == a.release }) {
			delete(c.here, a)
		}
	}
}
