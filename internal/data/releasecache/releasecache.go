// Package releasecache shares releases among a cluster's nodes, through the bucket. A standalone node
// keeps its releases there in the same way, for a node that may have to replace it.
//
// The node that builds a release publishes it before the catalog records it (publish.go). Any
// other node fetches the release when it first needs it, and from then on uses its own copy
// (fetch.go). The objects, all encrypted, are below releases/VAULT/APP/RELEASE:
//
//	files/UPLOAD.N  a piece of a tar of the release's directory
//	files/index     which upload is complete, and how many pieces it has
//	image/...       the same for the release's image, if it has one
package releasecache

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// Images is the node's Docker engine, as [docker.Runner] documents it.
type Images interface {
	KeepImage(context.Context, *catalog.Release) (bool, error)
	SendImage(context.Context, *catalog.Release, io.Writer) error
	ReceiveImage(context.Context, *catalog.Release, io.Reader) error
	KeptImages(context.Context) (map[name.App][]name.ID, error)
	RemoveImage(*catalog.Release) error
}

// Config holds what a [Cache] works with.
type Config struct {
	Node      name.ID // zero for a node that stands alone
	Bucket    bucket.Bucket
	Vault     keys.Vault
	Catalog   *catalog.Catalog
	Workspace *workspace.Workspace
	Images    Images
	Log       *slog.Logger
	// CatchUp returns nil once Catalog has every change that was made before the call.
	CatchUp func(context.Context) error
	// Ask is nil unless the node is a worker, which has no key to the bucket's releases.
	// It has a signing node call [Cache.Read].
	Ask func(context.Context, Object) ([]byte, error)
}

// Cache keeps one node's releases in step with the bucket. A node whose bucket is on its
// own disk has a nil Cache, on which every exported method does nothing.
type Cache struct {
	cfg    Config
	remote remote

	tidying, prefetching, sharing *task

	open     context.Context // ends with Close
	close    context.CancelFunc
	fetching sync.WaitGroup
	slots    chan struct{} // holds a token for each download under way

	mu      sync.Mutex // guards the rest, and additions to fetching
	here    map[asset]bool
	fetches map[asset]*fetch
	failing map[name.App]error            // why each app's releases could not be brought up to date in the bucket
	pins    map[name.ID]int               // by release
	seen    map[name.App]map[name.ID]bool // the releases that the catalog has had, until they are withdrawn
}

// New returns a cache without contacting the bucket.
func New(cfg Config) *Cache {
	c := &Cache{
		cfg: cfg, remote: remote{bucket: cfg.Bucket, vault: cfg.Vault, ask: cfg.Ask},
		tidying: newTask(), prefetching: newTask(), sharing: newTask(), slots: make(chan struct{}, downloadsAtOnce),
		failing: make(map[name.App]error),
		here:    make(map[asset]bool), fetches: make(map[asset]*fetch), pins: make(map[name.ID]int), seen: make(map[name.App]map[name.ID]bool),
	}
	c.open, c.close = context.WithCancel(context.Background())
	c.Changed(catalog.Change{Apps: cfg.Catalog.Apps()})
	return c
}

func (c *Cache) isAlone() bool { return c.cfg.Node == 0 }

// Close ends the fetches that are under way.
func (c *Cache) Close() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	c.close()
	c.mu.Unlock()
	c.fetching.Wait()
	return nil
}

// Changed must be called for each change to the catalog. It does not block.
func (c *Cache) Changed(change catalog.Change) {
	if c == nil {
		return
	}
	for _, app := range change.Apps {
		releases := c.cfg.Catalog.Releases(app)
		c.mu.Lock()
		for _, r := range releases {
			c.noteSeen(r)
		}
		c.mu.Unlock()
		c.tidying.add(app)
		c.prefetching.add(app)
		c.sharing.add(app)
	}
	for _, instance := range change.Instances {
		c.prefetching.add(instance.App())
	}
}

// Pin keeps this node's copy of a release from being deleted until unpin, even if the catalog lacks
// the release. A release is pinned while it is shipped, and while anything runs it.
func (c *Cache) Pin(r *catalog.Release) (unpin func()) {
	if c == nil {
		return func() {}
	}
	app, id := r.App, r.ID
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pins[id]++
	return func() {
		c.mu.Lock()
		c.pins[id]--
		if c.pins[id] == 0 {
			delete(c.pins, id)
		}
		c.mu.Unlock()
		if !c.isRecorded(app, id) {
			c.tidying.add(app)
		}
	}
}

func (c *Cache) isRecorded(app name.App, id name.ID) bool {
	return slices.ContainsFunc(c.cfg.Catalog.Releases(app), func(r *catalog.Release) bool { return r.ID == id })
}
