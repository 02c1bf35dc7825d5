package releasecache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// orphanAge is how long the bucket keeps a release that this node has never
// seen in the catalog. Another node may be in the middle of shipping it.
const orphanAge = 24 * time.Hour

// Publish puts a release that this node has built in the bucket. If the catalog does not
// then record the release, the caller should call [Cache.Abandon].
//
// A standalone node must be able to deploy while its bucket is down. On such a node
// Publish returns no error, and [Cache.Run] publishes the release later.
func (c *Cache) Publish(ctx context.Context, r *catalog.Release) error {
	if c == nil {
		return nil
	}
	for _, k := range kindsOf(r) {
		if err := c.publish(ctx, r, k); err != nil && c.isAlone() {
			c.noteOutcome(r.App, err)
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *Cache) publish(ctx context.Context, r *catalog.Release, k kind) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := c.remote.upload(ctx, k.of(r), func(to io.Writer) error { return c.send(ctx, r, k, to) }); err != nil {
		return fmt.Errorf("put the release's %s in the bucket: %w", k, err)
	}
	return nil
}

// Abandon deletes from the bucket, in the background, a release that the catalog will never record.
func (c *Cache) Abandon(r *catalog.Release) {
	if c == nil {
		return
	}
	c.mu.Lock()
	c.noteSeen(r)
	c.mu.Unlock()
	c.sharing.add(r.App)
}

// noteSeen marks a release for deletion from the bucket once the catalog lacks it. The caller holds c.mu.
func (c *Cache) noteSeen(r *catalog.Release) {
	if c.seen[r.App] == nil {
		c.seen[r.App] = make(map[name.ID]bool)
	}
	c.seen[r.App][r.ID] = true
}

func (c *Cache) noteOutcome(app name.App, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.failing, app)
	} else {
		c.failing[app] = err
	}
}

// Trouble says why the bucket may lack a release, or returns nil.
func (c *Cache) Trouble() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.failing) == 0 {
		return nil
	}
	app := slices.Min(slices.Collect(maps.Keys(c.failing)))
	return fmt.Errorf("the releases of %s: %w", app, c.failing[app])
}

// Lacking returns the releases in a catalog of which a bucket has no complete copy.
func Lacking(ctx context.Context, b bucket.Bucket, vault keys.Vault, c *catalog.Catalog) (lacking []*catalog.Release, _ error) {
	s := remote{bucket: b, vault: vault}
	all, err := s.list(ctx, s.top())
	if err != nil {
		return nil, err
	}
	for _, app := range c.Apps() {
		for _, r := range c.Releases(app) {
			if slices.ContainsFunc(kindsOf(r), func(k kind) bool { return !all[app][r.ID].whole[k] }) {
				lacking = append(lacking, r)
			}
		}
	}
	return lacking, nil
}

// share brings an app's releases in the bucket into line with the catalog, as far as this node can.
func (c *Cache) share(ctx context.Context, app name.App) (err error) {
	defer func() { c.noteOutcome(app, err) }()
	// Read both before listing, so that the listing shows everything that was published for these releases.
	recorded := c.cfg.Catalog.Releases(app)
	c.mu.Lock()
	seen := maps.Clone(c.seen[app])
	c.mu.Unlock()
	all, err := c.remote.list(ctx, c.remote.appDir(app))
	if err != nil {
		return err
	}
	for _, r := range recorded {
		err = errors.Join(err, c.complete(ctx, r, all[app][r.ID]))
	}
	isCurrent := sync.OnceValue(func() bool { return c.cfg.CatchUp(ctx) == nil })
	for id, s := range all[app] {
		// A node that has been away does not know the releases that were shipped meanwhile, so it must look again.
		looksOrphaned := !seen[id] && time.Since(s.written) > orphanAge && !c.isRecorded(app, id)
		if looksOrphaned && isCurrent() && !c.isRecorded(app, id) {
			err = errors.Join(err, c.remote.clear(ctx, app, id))
		}
	}
	for id := range seen {
		if !c.isRecorded(app, id) {
			err = errors.Join(err, c.withdraw(ctx, app, id))
		}
	}
	return err
}

// complete publishes the assets of a release that this node has and the bucket lacks, as
// when the release predates the cluster or the bucket has lost it.
func (c *Cache) complete(ctx context.Context, r *catalog.Release, s listing) error {
	if has, err := c.has(ctx, r, files); !has {
		return err
	}
	defer c.Pin(r)()
	for _, k := range kindsOf(r) {
		if s.whole[k] || !c.isRecorded(r.App, r.ID) {
			continue
		}
		has, err := c.has(ctx, r, k)
		if has {
			err = c.publish(ctx, r, k)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.Number, err)
		}
	}
	return nil
}

func (c *Cache) withdraw(ctx context.Context, app name.App, id name.ID) error {
	if err := c.remote.clear(ctx, app, id); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.seen[app], id)
	if len(c.seen[app]) == 0 {
		delete(c.seen, app)
	}
	return nil
}
