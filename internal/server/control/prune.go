package control

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// promotionPatience is how long a preview's release is kept for a promotion that has not come.
const promotionPatience = time.Hour

// pruning is the apps that may have something to prune.
type pruning struct {
	added chan struct{} // has a token when there are any

	mu   sync.Mutex
	apps map[name.App]bool
}

func (c *Control) pruneSoon(app name.App) {
	c.pruning.mu.Lock()
	defer c.pruning.mu.Unlock()
	c.pruning.apps[app] = true
	wait.Notify(c.pruning.added)
}

// pruneWhenDue prunes each app after a change to it, until ctx ends. What fails is tried
// again after the next.
func (c *Control) pruneWhenDue(ctx context.Context) {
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
			if ctx.Err() != nil { // It runs again if an upgrade is called off.
				c.pruneSoon(app)
			} else if err != nil {
				c.cfg.Log.Warn("old releases could not be pruned", "app", app, "error", err)
			}
		}
	}
}

// Prune removes an app's releases, other than the newest few, and the views and
// earlier secrets, unless an instance may need them.
func (c *Control) Prune(ctx context.Context, app name.App) error {
	var doomed []*catalog.Release
	asked := c.cfg.Catalog.Revision()
	known := c.censusForPruning(ctx, app)
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		if len(known.others) > 0 && c.cfg.Catalog.Revision() != asked { // Another node may have begun to use a release since.
			known = c.ownCensus(app)
			c.pruneSoon(app)
		}
		used, releases := c.inUse(known.refreshed(app), app), c.cfg.Catalog.Releases(app)
		doomed = nil
		if !used.complete {
			return c.retireViews(app, used)
		}
		doomed = slices.DeleteFunc(c.surplus(app, releases), func(r *catalog.Release) bool { return used.releases[r.Number] })
		for _, r := range doomed {
			tx.DeleteRelease(r)
		}
		if len(doomed) > 0 && len(doomed) == len(releases) {
			tx.PutNumbering(app, catalog.Numbering{})
		}
		if trimmed := c.trimSecrets(tx, app, used); trimmed || len(doomed) > 0 {
			// A successor must not find an older good release than was seen here.
			if err := c.cfg.Journal.Flush(ctx); err != nil {
				return err
			}
		}
		return c.retireViews(app, used)
	})
	if err != nil {
		return err
	}
	c.dropImages(doomed...)
	return errors.Join(c.removeReleases(doomed), c.cfg.Files.Sweep(app), c.removeIfBare(app, len(doomed) > 0))
}

// censusForPruning does not wait for an owner that is known to be silent.
func (c *Control) censusForPruning(ctx context.Context, app name.App) census {
	if c.cfg.Cluster == nil || slices.ContainsFunc(c.cfg.Catalog.Instances(app), func(i *catalog.Instance) bool { return !c.cfg.Cluster.Answers(i.Node) }) {
		return c.ownCensus(app)
	}
	return c.takeCensus(ctx, app)
}

func (c *Control) retireViews(app name.App, used uses) error {
	return c.cfg.Files.RetireViews(app, func(release, instance name.ID) bool { return used.views[view{release, instance}] })
}

// pruneViews is this node's part in another's pruning.
func (c *Control) pruneViews(ctx context.Context, app name.App) error {
	err := c.cfg.Catalog.Update(ctx, func(*catalog.Tx) error { return c.retireViews(app, c.inUse(c.ownCensus(app), app)) })
	return errors.Join(err, c.cfg.Files.Sweep(app))
}

// surplus returns the releases that may go unless they are in use. Previews' do
// not count among the newest, lest a busy day leave nothing to roll back to.
func (c *Control) surplus(app name.App, releases []*catalog.Release) (surplus []*catalog.Release) {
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
		if exists && r.Number < preview.Release.Number || slices.Contains(abandoned, r.Number) || time.Since(r.Created) > promotionPatience {
			surplus = append(surplus, r)
		}
	}
	return surplus
}

// abandonReleases leaves a preview's releases to whichever pruning comes next, even after a crash.
func (c *Control) abandonReleases(tx *catalog.Tx, preview name.Instance) {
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

func (c *Control) trimSecrets(tx *catalog.Tx, app name.App, used uses) (trimmed bool) {
	for scope, s := range c.cfg.Catalog.AllSecrets(app) {
		kept := slices.DeleteFunc(slices.Clone(s.Earlier), func(e catalog.EarlierSecrets) bool { return !used.secrets[e.Version] })
		if len(kept) < len(s.Earlier) {
			s.Earlier, trimmed = kept, true
			tx.PutSecrets(scope, s)
		}
	}
	return trimmed
}

// removeIfBare deletes the directories of an app whose last release has just gone with its last preview.
func (c *Control) removeIfBare(app name.App, pruned bool) error {
	if !pruned || len(c.cfg.Catalog.Releases(app)) > 0 {
		return nil
	}
	unlock, busy := c.files.forDeleting(app)
	if busy != nil {
		return nil
	}
	defer unlock()
	if len(c.cfg.Catalog.Releases(app)) > 0 {
		return nil
	}
	return c.cfg.Files.Prune(app, nil)
}

// uses is what an app's instances and channels run, or may return to.
type uses struct {
	releases map[name.Release]bool
	secrets  map[name.ID]bool
	views    map[view]bool // on this node
	complete bool          // every instance is accounted for
}

type view struct{ release, instance name.ID }

// inUse must be called within a catalog update. An instance then comes to use
// nothing new but what is installed.
func (c *Control) inUse(known census, app name.App) uses {
	used := uses{complete: true, releases: make(map[name.Release]bool), secrets: make(map[name.ID]bool), views: make(map[view]bool)}
	channels, viewed := c.cfg.Catalog.Channels(app), make(map[name.Release]name.ID)
	for _, p := range channels {
		used.releases[p.Release], used.releases[c.lastWorking(known.book(), app, p)] = true, true
	}
	for _, r := range c.cfg.Catalog.Releases(app) {
		if r.Manifest.NeedsView() {
			viewed[r.Number] = r.ID
		}
	}
	for _, i := range c.cfg.Catalog.Instances(app) {
		standing, versions, isKnown := known.standing(i)
		used.complete = used.complete && isKnown
		versions = append(versions, standing.Good, rollout.Version{Release: channels[i.Channel].Release})
		used.releases[standing.Previous] = true
		if standing.Marker != nil {
			versions = append(versions, rollout.Version{Release: standing.Marker.Release})
		}
		for _, v := range versions {
			used.releases[v.Release] = true
			used.secrets[v.Env] = true
			used.secrets[v.Own] = true
			if id := viewed[v.Release]; id != 0 && i.Node == c.self() {
				used.views[view{id, i.ID}] = true
			}
		}
	}
	return used
}
