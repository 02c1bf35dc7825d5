package releasecache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	downloadsAtOnce = 4
	// transferTimeout bounds a whole upload or download.
	transferPatience = time.Hour
)

var errClosed = fault.Unavailable.Errorf("the node is shutting down")

// fetch is one attempt to get an asset, shared by every caller that needs the asset.
type fetch struct {
	done chan struct{}
	err  error // set before done is closed
}

// Fetch returns once this node has a release's files and image. An asset that has been found once
// is not checked again. If ctx ends, a download goes on for the next caller.
func (d *Cache) Fetch(ctx context.Context, r *catalog.Release) error {
	if err := d.FetchFiles(ctx, r); err != nil || d == nil || r.Image == "" {
		return err
	}
	return d.await(ctx, r, image)
}

// FetchFiles is [Cache.Fetch] for the files alone.
func (d *Cache) FetchFiles(ctx context.Context, r *catalog.Release) error {
	if d == nil {
		return nil
	}
	return d.await(ctx, r, files)
}

// Doubt makes the next fetch check again that the node has a release, which someone may have deleted.
func (d *Cache) Doubt(r *catalog.Release) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.here, files.of(r))
	delete(d.here, image.of(r))
}

func (d *Cache) isHere(r *catalog.Release) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.here[files.of(r)] && (r.Image == "" || d.here[image.of(r)])
}

func (d *Cache) await(ctx context.Context, r *catalog.Release, k kind) error {
	f, err := d.begin(r, k)
	if f == nil {
		return err
	}
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// begin returns the fetch to wait for, starting it if need be. It returns nil
// if the node already has the asset.
func (d *Cache) begin(r *catalog.Release, k kind) (*fetch, error) {
	a := k.of(r)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.here[a] || d.fetches[a] != nil {
		return d.fetches[a], nil
	}
	if d.open.Err() != nil {
		return nil, errClosed
	}
	f := &fetch{done: make(chan struct{})}
	d.fetches[a] = f
	d.fetching.Go(func() {
		defer close(f.done)
		defer d.Pin(r)()
		if err := d.obtain(r, k); err != nil {
			f.err = fmt.Errorf("fetch the %s of %s %s: %w", k, r.App, r.Number, err)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.fetches, a)
		if f.err == nil {
			d.here[a] = true
		}
	})
	return f, nil
}

// obtain downloads an asset unless the node has it. It checks before it takes a
// download slot, so that a local asset never waits for other downloads.
func (d *Cache) obtain(r *catalog.Release, k kind) error {
	ctx, cancel := context.WithTimeout(d.open, transferPatience)
	defer cancel()
	if has, err := d.has(ctx, r, k); has || err != nil {
		return err
	}
	select {
	case d.turns <- struct{}{}:
		defer func() { <-d.turns }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return d.shelf.download(ctx, k.of(r), func(content io.Reader) error { return d.receive(ctx, r, k, content) })
}

// prefetch fetches the installed releases of an app that this node may be asked to run. A standalone node
// fetches all of the app's releases, so that after a restore it depends on the bucket no more than before.
func (d *Cache) prefetch(ctx context.Context, app name.App) (err error) {
	if d.isAlone() {
		for _, r := range slices.Backward(d.cfg.Catalog.Releases(app)) {
			err = errors.Join(err, d.Fetch(ctx, r))
		}
		return err
	}
	for channel := range d.cfg.Catalog.Channels(app) {
		r := d.cfg.Catalog.Installed(app, channel)
		if r == nil || d.isHere(r) {
			continue
		}
		if r.Manifest.Data.Failover || slices.ContainsFunc(d.cfg.Catalog.Instances(app), func(i *catalog.Instance) bool {
			return i.Channel == channel && i.Node == d.cfg.Node
		}) {
			err = errors.Join(err, d.Fetch(ctx, r))
		}
	}
	return err
}
