package releasecache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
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
func (d *Cache) Publish(ctx context.Context, r *catalog.Release) error {
	if d == nil {
		return nil
	}
	for _, k := range kindsOf(r) {
		if err := d.publish(ctx, r, k); err != nil && d.isAlone() {
			d.noteOutcome(r.App, err)
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (d *Cache) publish(ctx context.Context, r *catalog.Release, k kind) error {
	ctx, cancel := context.WithTimeout(ctx, transferPatience)
	defer cancel()
	if err := d.shelf.upload(ctx, k.of(r), func(to io.Writer) error { return d.send(ctx, r, k, to) }); err != nil {
		return fmt.Errorf("put the release's %s in the bucket: %w", k, err)
	}
	return nil
}

// Abandon deletes from the bucket, in the background, a release that the catalog will never record.
func (d *Cache) Abandon(r *catalog.Release) {
	if d == nil {
		return
	}
	d.mu.Lock()
	d.noteSeen(r)
	d.mu.Unlock()
	d.sharing.add(r.App)
}

// noteSeen marks a release for deletion from the bucket once the catalog lacks it. The caller holds c.mu.
func (d *Cache) noteSeen(r *catalog.Release) {
	if d.seen[r.App] == nil {
		d.seen[r.App] = make(map[name.ID]bool)
	}
	d.seen[r.App][r.ID] = true
}

func (d *Cache) noteOutcome(app name.App, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		delete(d.failing, app)
	} else {
		d.failing[app] = err
	}
}

// Trouble says why the bucket may lack a release, or returns nil.
func (d *Cache) Trouble() error {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.failing) == 0 {
		return nil
	}
	app := slices.Min(slices.Collect(maps.Keys(d.failing)))
	return fmt.Errorf("the releases of %s: %w", app, d.failing[app])
}

// Lacking returns the releases in a catalog of which a bucket has no complete copy.
func Lacking(ctx context.Context, b bucket.Bucket, vault keys.Vault, c *catalog.Catalog) (lacking []*catalog.Release, _ error) {
	s := shelf{bucket: b, vault: vault}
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
func (d *Cache) share(ctx context.Context, app name.App) (err error) {
	defer func() { d.noteOutcome(app, err) }()
	// Read both before listing, so that the listing shows everything that was published for these releases.
	recorded := d.cfg.Catalog.Releases(app)
	d.mu.Lock()
	seen := maps.Clone(d.seen[app])
	d.mu.Unlock()
	all, err := d.shelf.list(ctx, d.shelf.appDir(app))
	if err != nil {
		return err
	}
	for _, r := range recorded {
		err = errors.Join(err, d.complete(ctx, r, all[app][r.ID]))
	}
	current := d.cfg.Trouble() == nil
	for id, s := range all[app] {
		if !seen[id] && current && time.Since(s.written) > orphanAge && !d.isRecorded(app, id) {
			err = errors.Join(err, d.shelf.clear(ctx, app, id))
		}
	}
	for id := range seen {
		if !d.isRecorded(app, id) {
			err = errors.Join(err, d.withdraw(ctx, app, id))
		}
	}
	return err
}

// complete publishes the assets of a release that this node has and the bucket lacks, as
// when the release predates the cluster or the bucket has lost it.
func (d *Cache) complete(ctx context.Context, r *catalog.Release, s stock) error {
	if has, err := d.has(ctx, r, files); !has {
		return err
	}
	defer d.Pin(r)()
	for _, k := range kindsOf(r) {
		if s.whole[k] || !d.isRecorded(r.App, r.ID) {
			continue
		}
		has, err := d.has(ctx, r, k)
		if has {
			err = d.publish(ctx, r, k)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.Number, err)
		}
	}
	return nil
}

func (d *Cache) withdraw(ctx context.Context, app name.App, id name.ID) error {
	if err := d.shelf.clear(ctx, app, id); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.seen[app], id)
	if len(d.seen[app]) == 0 {
		delete(d.seen, app)
	}
	return nil
}
