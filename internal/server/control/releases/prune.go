package releases

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/control/clusterview"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// Files is the part of [workspace.Workspace] that looks after finished releases.
type Files interface {
	Verify(context.Context, *catalog.Release) error
	RemoveRelease(*catalog.Release) error
	RetireViews(app name.App, wanted func(release, instance name.ID) bool) error
	Sweep(name.App) error
	Prune(app name.App, keep []name.ID) error
}

// promotionTimeout is how long a preview's release is kept if nobody promotes it.
const promotionTimeout = time.Hour

// pruning lists the apps that may have something to prune.
type pruning struct {
	added chan struct{} // has a value when apps is not empty

	mu   sync.Mutex
	apps map[name.App]bool
}

// PruneSoon has an app's old releases pruned in the background.
func (c *Controller) PruneSoon(app name.App) {
	c.pruning.mu.Lock()
	defer c.pruning.mu.Unlock()
	c.pruning.apps[app] = true
	wait.Notify(c.pruning.added)
}

// pruneWhenDue prunes each app after a change to it, until ctx ends. If pruning
// fails, it is tried again after the app's next change.
func (c *Controller) pruneWhenDue(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.pruning.added:
		}
		c.pruning.mu.Lock()
		apps := slices.Sorted(maps.Keys(c.pruning.apps))
		clear(c.pruning.apps)
		c.pruning.mu.Unlock()
		for _, app := range apps {
			err := c.Prune(ctx, app)
			if ctx.Err() != nil { // Put the work back. It is done after all if an upgrade is called off.
				c.PruneSoon(app)
			} else if err != nil {
				c.cfg.Log.Warn("old releases could not be pruned", "app", app, "error", err)
			}
		}
	}
}

// Prune removes an app's old releases, overlays and earlier secrets. It keeps the newest
// few releases, and anything that an instance runs or could return to.
func (c *Controller) Prune(ctx context.Context, app name.App) error {
	if c.cfg.Lookup.IsWorker() { // A signing node prunes the catalog.
		return c.PruneViews(ctx, app)
	}
	var pruned []*catalog.Release
	asked := c.cfg.Catalog.Revision()
	view := c.viewForPruning(ctx, app)
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		// The view is stale: another node may have begun to use a release since.
		if view.HasOthers() && c.cfg.Catalog.Revision() != asked {
			view = c.cfg.Views.Local(app)
			c.PruneSoon(app)
		}
		used, releases := c.inUse(view.Refreshed(app), app), c.cfg.Catalog.Releases(app)
		pruned = nil
		if !used.complete {
			return c.retireViews(app, used)
		}
		pruned = slices.DeleteFunc(c.surplus(app, releases), func(r *catalog.Release) bool { return used.releases[r.Number] })
		for _, r := range pruned {
			tx.DeleteRelease(r)
		}
		if len(pruned) > 0 && len(pruned) == len(releases) {
			tx.PutNumbering(app, catalog.Numbering{})
		}
		if trimmed := c.trimSecrets(tx, app, used); trimmed || len(pruned) > 0 {
			// After a crash, the journal must not name an older good release, which this update deletes.
			if err := c.cfg.Journal.Flush(ctx); err != nil {
				return err
			}
		}
		return c.retireViews(app, used)
	})
	if err != nil {
		return err
	}
	c.DropImages(pruned...)
	err = errors.Join(c.removeReleases(pruned), c.cfg.Files.Sweep(app))
	if len(pruned) == 0 {
		return err
	}
	return errors.Join(err, c.RemoveIfBare(app))
}

// viewForPruning asks the other nodes, unless one that owns an instance is
// known not to answer. The view would be incomplete anyway.
func (c *Controller) viewForPruning(ctx context.Context, app name.App) clusterview.View {
	if c.cfg.Cluster == nil || slices.ContainsFunc(c.cfg.Catalog.Instances(app), func(i *catalog.Instance) bool { return !c.cfg.Cluster.Answers(i.Node) }) {
		return c.cfg.Views.Local(app)
	}
	return c.cfg.Views.Gather(ctx, app)
}

func (c *Controller) retireViews(app name.App, used uses) error {
	return c.cfg.Files.RetireViews(app, func(release, instance name.ID) bool { return used.views[overlayID{release, instance}] })
}

// PruneViews removes this node's unused overlays after another node has pruned the app.
func (c *Controller) PruneViews(ctx context.Context, app name.App) error {
	err := c.cfg.Catalog.Update(ctx, func(*catalog.Tx) error {
		return c.retireViews(app, c.inUse(c.cfg.Views.Local(app), app))
	})
	return errors.Join(err, c.cfg.Files.Sweep(app))
}

// surplus returns the releases that may be pruned if nothing uses them. Releases for previews do not count
// among the newest few. Otherwise a day with many previews would leave nothing to roll back to.
func (c *Controller) surplus(app name.App, releases []*catalog.Release) (surplus []*catalog.Release) {
	kept, abandoned := 0, c.cfg.Catalog.Numbering(app).Abandoned
	for _, r := range slices.Backward(releases) {
		if r.Preview == "" {
			kept++
			if kept > c.cfg.KeepReleases {
				surplus = append(surplus, r)
			}
			continue
		}
		preview, exists := c.cfg.Catalog.Resolve(r.Preview)
		if exists && r.Number < preview.Release.Number || slices.Contains(abandoned, r.Number) || time.Since(r.Created) > promotionTimeout {
			surplus = append(surplus, r)
		}
	}
	return surplus
}

// AbandonPreview marks a preview's releases in the catalog, so that the next
// pruning removes them, even after a crash.
func (c *Controller) AbandonPreview(tx *catalog.Tx, preview name.Instance) {
	numbering := c.cfg.Catalog.Numbering(preview.App())
	var abandoned []name.Release
	for _, r := range c.cfg.Catalog.Releases(preview.App()) {
		if r.Preview == preview || slices.Contains(numbering.Abandoned, r.Number) {
			abandoned = append(abandoned, r.Number)
		}
	}
	if !slices.Equal(abandoned, numbering.Abandoned) {
		numbering.Abandoned = abandoned
		tx.PutNumbering(preview.App(), numbering)
	}
}

func (c *Controller) trimSecrets(tx *catalog.Tx, app name.App, used uses) (trimmed bool) {
	for scope, s := range c.cfg.Catalog.AllSecrets(app) {
		kept := slices.DeleteFunc(slices.Clone(s.Earlier), func(e catalog.EarlierSecrets) bool { return !used.secrets[e.Version] })
		if len(kept) < len(s.Earlier) {
			s.Earlier, trimmed = kept, true
			tx.PutSecrets(scope, s)
		}
	}
	return trimmed
}

// RemoveIfBare deletes an app's directories if it has no release. That happens when an app
// only ever had previews and the last of them is removed, or when its first push fails.
func (c *Controller) RemoveIfBare(app name.App) error {
	if len(c.cfg.Catalog.Releases(app)) > 0 {
		return nil
	}
	unlock, busy := c.LockFilesForDeleting(app)
	if busy != nil {
		return nil
	}
	defer unlock()
	if len(c.cfg.Catalog.Releases(app)) > 0 {
		return nil
	}
	return c.cfg.Files.Prune(app, nil)
}

// uses lists what an app's instances and channels run now, or could return to.
type uses struct {
	releases map[name.Release]bool
	secrets  map[name.ID]bool
	views    map[overlayID]bool // only those on this node
	complete bool               // false if any instance's state is unknown
}

type overlayID struct{ release, instance name.ID }

// inUse finds what an app uses. Call it inside a catalog update: until the update ends, an
// instance can begin to use nothing but the release of its channel or its pin, which count as used.
func (c *Controller) inUse(view clusterview.View, app name.App) uses {
	used := uses{complete: true, releases: make(map[name.Release]bool), secrets: make(map[name.ID]bool), views: make(map[overlayID]bool)}
	channels, viewed := c.cfg.Catalog.Channels(app), make(map[name.Release]name.ID)
	for _, p := range channels {
		used.releases[p.Release], used.releases[c.LastWorking(view.App(), app, p)] = true, true
	}
	for _, r := range c.cfg.Catalog.Releases(app) {
		if r.Manifest.NeedsView() {
			viewed[r.Number] = r.ID
		}
	}
	for _, i := range c.cfg.Catalog.Instances(app) {
		state, versions, isKnown := view.Instance(i)
		used.complete = used.complete && isKnown
		versions = append(versions, state.Good, rollout.Version{Release: channels[i.Channel].Release})
		used.releases[state.Previous] = true
		if state.Marker != nil {
			versions = append(versions, rollout.Version{Release: state.Marker.Release})
		}
		if decision := view.Decision(i); decision.Pin().IsApart() {
			versions = append(versions, decision.Offered())
		}
		for _, v := range versions {
			used.releases[v.Release] = true
			used.secrets[v.AppSecrets] = true
			used.secrets[v.InstanceSecrets] = true
			if id := viewed[v.Release]; id != 0 && i.Node == c.cfg.Lookup.Self() {
				used.views[overlayID{id, i.ID}] = true
			}
		}
	}
	return used
}

// LastWorking returns the channel's latest earlier release that has settled on any node.
// If none has, it returns the latest that has not failed, or zero.
func (c *Controller) LastWorking(appState rollout.AppState, app name.App, p rollout.Pointer) name.Release {
	earlier := slices.DeleteFunc(slices.Clone(p.Earlier), func(r name.Release) bool {
		failed := appState.HaltOf(r) != nil
		return c.cfg.Catalog.Release(app, r) == nil || failed && !slices.Contains(appState.Settled, r)
	})
	if len(earlier) == 0 {
		return 0
	}
	return earlier[max(0, slices.IndexFunc(earlier, func(r name.Release) bool { return slices.Contains(appState.Settled, r) }))]
}
