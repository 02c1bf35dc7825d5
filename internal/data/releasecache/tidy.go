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
func (d *Cache) tidy(ctx context.Context, app name.App, discard Discard) error {
	present, err := d.cfg.Workspace.Releases(app)
	if err != nil {
		return err
	}
	err = d.cfg.Workspace.RetireViews(app, func(release, _ name.ID) bool { return d.isWanted(app, release) })
	err = errors.Join(err, d.cfg.Workspace.Sweep(app))
	if doomed := d.unwanted(app, present); len(doomed) > 0 {
		err = errors.Join(err, discard(app, doomed))
	}
	d.forgetGone(app)

	images, failure := d.cfg.Images.KeptImages(ctx)
	for _, r := range d.unwanted(app, images[app]) {
		err = errors.Join(err, d.cfg.Images.RemoveImage(r))
	}
	return errors.Join(err, failure)
}

func (d *Cache) unwanted(app name.App, ids []name.ID) (doomed []*catalog.Release) {
	for _, id := range ids {
		if !d.isWanted(app, id) {
			doomed = append(doomed, &catalog.Release{App: app, ID: id})
		}
	}
	return doomed
}

// isWanted reports whether a release is pinned or in the catalog. It checks the pins first,
// because a shipped release is unpinned only after the catalog has it.
func (d *Cache) isWanted(app name.App, id name.ID) bool {
	d.mu.Lock()
	held := d.holds[id] > 0
	d.mu.Unlock()
	return held || d.isRecorded(app, id)
}

func (d *Cache) forgetGone(app name.App) {
	recorded := d.cfg.Catalog.Releases(app)
	d.mu.Lock()
	defer d.mu.Unlock()
	for a := range d.here {
		if a.app == app && !slices.ContainsFunc(recorded, func(r *catalog.Release) bool { return r.ID == a.release }) {
			delete(d.here, a)
		}
	}
}
