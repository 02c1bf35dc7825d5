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
	Trouble   func() error // why the catalog may be out of date, or nil
	Workspace *workspace.Workspace
	Images    Images
	Log       *slog.Logger
}

// Cache keeps one node's releases in step with the bucket. A node whose bucket is on its
// own disk has a nil Cache, on which every exported method does nothing.
type Cache struct {
	cfg   Config
	shelf shelf

	tidying, prefetching, sharing *chore

	open     context.Context // ends with Close
	close    context.CancelFunc
	fetching sync.WaitGroup
	turns    chan struct{} // holds a token for each download under way

	mu      sync.Mutex // guards the rest, and additions to fetching
	here    map[asset]bool
	fetches map[asset]*fetch
	failing map[name.App]error            // why each app's releases could not be brought up to date in the bucket
	holds   map[name.ID]int               // by release
	seen    map[name.App]map[name.ID]bool // the releases that the catalog has had, until they are withdrawn
}

// New returns a cache without contacting the bucket.
func New(cfg Config) *Cache {
	d := &Cache{
		cfg: cfg, shelf: shelf{bucket: cfg.Bucket, vault: cfg.Vault},
		tidying: newChore(), prefetching: newChore(), sharing: newChore(), turns: make(chan struct{}, downloadsAtOnce),
		failing: make(map[name.App]error),
		here:    make(map[asset]bool), fetches: make(map[asset]*fetch), holds: make(map[name.ID]int), seen: make(map[name.App]map[name.ID]bool),
	}
	d.open, d.close = context.WithCancel(context.Background())
	d.Changed(catalog.Change{Apps: cfg.Catalog.Apps()})
	return d
}

func (d *Cache) isAlone() bool { return d.cfg.Node == 0 }

// Close ends the fetches that are under way.
func (d *Cache) Close() error {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	d.close()
	d.mu.Unlock()
	d.fetching.Wait()
	return nil
}

// Changed must be called for each change to the catalog. It does not block.
func (d *Cache) Changed(change catalog.Change) {
	if d == nil {
		return
	}
	for _, app := range change.Apps {
		releases := d.cfg.Catalog.Releases(app)
		d.mu.Lock()
		for _, r := range releases {
			d.noteSeen(r)
		}
		d.mu.Unlock()
		d.tidying.add(app)
		d.prefetching.add(app)
		d.sharing.add(app)
	}
	for _, instance := range change.Instances {
		d.prefetching.add(instance.App())
	}
}

// Pin keeps this node's copy of a release from being deleted until unpin, even if the catalog lacks
// the release. A release is pinned while it is shipped, and while anything runs it.
func (d *Cache) Pin(r *catalog.Release) (letGo func()) {
	if d == nil {
		return func() {}
	}
	app, id := r.App, r.ID
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holds[id]++
	return func() {
		d.mu.Lock()
		d.holds[id]--
		if d.holds[id] == 0 {
			delete(d.holds, id)
		}
		d.mu.Unlock()
		if !d.isRecorded(app, id) {
			d.tidying.add(app)
		}
	}
}

func (d *Cache) isRecorded(app name.App, id name.ID) bool {
	return slices.ContainsFunc(d.cfg.Catalog.Releases(app), func(r *catalog.Release) bool { return r.ID == id })
}
