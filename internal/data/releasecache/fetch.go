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
	transferTimeout = time.Hour
)

var errClosed = fault.Unavailable.Errorf("the node is shutting down")

// fetch is one attempt to get an asset, shared by every caller that needs the asset.
type fetch struct {
	done chan struct{}
	err  error // set before done is closed
}

// Fetch returns once this node has a release's files and image. An asset that has been found once
// is not checked again. If ctx ends, a download goes on for the next caller.
func (c *Cache) Fetch(ctx context.Context, r *catalog.Release) error {
	if err := c.FetchFiles(ctx, r); err != nil || c == nil || r.Image == "" {
		return err
	}
	return c.await(ctx, r, image)
}

// FetchFiles is [Cache.Fetch] for the files alone.
func (c *Cache) FetchFiles(ctx context.Context, r *catalog.Release) error {
	if c == nil {
		return nil
	}
	return c.await(ctx, r, files)
}

// MarkForRecheck makes the next fetch check again that the node has a release, which someone may have deleted.
func (c *Cache) MarkForRecheck(r *catalog.Release) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.here, files.of(r))
	delete(c.here, image.of(r))
}

func (c *Cache) isHere(r *catalog.Release) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.here[files.of(r)] && (r.Image == "" || c.here[image.of(r)])
}

func (c *Cache) await(ctx context.Context, r *catalog.Release, k kind) error {
	f, err := c.begin(r, k)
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
func (c *Cache) begin(r *catalog.Release, k kind) (*fetch, error) {
	a := k.of(r)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.here[a] || c.fetches[a] != nil {
		return c.fetches[a], nil
	}
	if c.open.Err() != nil {
		return nil, errClosed
	}
	f := &fetch{done: make(chan struct{})}
	c.fetches[a] = f
	c.fetching.Go(func() {
		defer close(f.done)
		defer c.Pin(r)()
		if err := c.obtain(r, k); err != nil {
			f.err = fmt.Errorf("fetch the %s of %s %s: %w", k, r.App, r.Number, err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.fetches, a)
		if f.err == nil {
			c.here[a] = true
		}
	})
	return f, nil
}

// obtain downloads an asset unless the node has it. It checks before it takes a
// download slot, so that a local asset never waits for other downloads.
func (c *Cache) obtain(r *catalog.Release, k kind) error {
	ctx, cancel := context.WithTimeout(c.open, transferTimeout)
	defer cancel()
	if has, err := c.has(ctx, r, k); has || err != nil {
		return err
	}
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return c.remote.download(ctx, k.of(r), func(content io.Reader) error { return c.receive(ctx, r, k, content) })
}

// prefetch fetches the installed releases of an app that this node may be asked to run. A standalone node
// fetches all of the app's releases, so that after a restore it depends on the bucket no more than before.
func (c *Cache) prefetch(ctx context.Context, app name.App) (err error) {
	if c.isAlone() {
		for _, r := range slices.Backward(c.cfg.Catalog.Releases(app)) {
			err = errors.Join(err, c.Fetch(ctx, r))
		}
		return err
	}
	for channel := range c.cfg.Catalog.Channels(app) {
		r := c.cfg.Catalog.Installed(app, channel)
		if r == nil || c.isHere(r) || !c.MayFetch(r) {
			continue
		}
		if r.Manifest.Data.Failover || slices.ContainsFunc(c.cfg.Catalog.Instances(app), func(i *catalog.Instance) bool {
			return i.Channel == channel && i.Node == c.cfg.Node
		}) {
			err = errors.Join(err, c.Fetch(ctx, r))
		}
	}
	return err
}
