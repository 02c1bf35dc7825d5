// Package releases looks after the releases that a node has. It fetches and verifies their files, prunes
// old ones, and has the locks that keep deploys, removals and backups from disturbing each other.
package releases

import (
	"context"
	"log/slog"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/control/clusterview"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Config holds what a [Controller] works with.
type Config struct {
	Lookup *lookup.Finder
	Views  *clusterview.Gatherer

	Catalog      *catalog.Catalog
	Cluster      *membership.Cluster // nil on a node that stands alone
	ReleaseCache *releasecache.Cache // nil if the bucket is in the state directory
	Peers        *rpc.Network
	Journal      Journal
	Files        Files
	Images       Images
	Ports        *tcp.Publisher
	Workspace    *workspace.Workspace
	KeepReleases int // how many of each app's newest releases are never pruned
	Log          *slog.Logger
}

// Journal is the part of [journal.Journal] that makes what the node has recorded durable.
type Journal interface {
	Flush(context.Context) error
}

// Controller fetches, locks and prunes releases.
type Controller struct {
	cfg         Config
	calls       calls
	files       fileLocks
	pending     pendingPreviews
	pruning     pruning
	maintenance maintenanceLock
}

// calls lists what this package asks of other nodes.
type calls struct {
	abort   rpc.Method[name.Instance, bool]
	prepare rpc.Method[[]Preparation, rpc.None]
}

// New returns a Controller, which also answers the calls of other nodes.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg}
	c.pruning = pruning{added: make(chan struct{}, 1), apps: make(map[name.App]bool)}
	c.calls = calls{
		abort:   rpc.Define(cfg.Peers, "abort", rpc.StaleRead, c.pending.abort),
		prepare: rpc.Define(cfg.Peers, "prepare", rpc.Write, c.prepareHere),
	}
	return c
}

// Run prunes apps after they change, and keeps the release cache current, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var pruner sync.WaitGroup
	defer pruner.Wait()
	pruner.Go(func() { c.pruneWhenDue(ctx) })
	c.cfg.ReleaseCache.Run(ctx, c.discardCopies)
}
