// Package instances makes, changes and removes instances, and passes on commands such as wake and stop.
// A new instance needs an id (keptdata.go), a node (place.go) and hosts (hosts.go). A removed one
// leaves a tombstone until its data has been dealt with (remove.go, tombstones.go).
package instances

import (
	"context"
	"log/slog"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/control/clusterview"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/server/control/secrets"
	"github.com/torpor-host/torpor/internal/server/control/status"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// Config holds what a [Controller] works with.
type Config struct {
	Lookup   *lookup.Finder
	Views    *clusterview.Gatherer
	Status   *status.Controller
	Releases *releases.Controller
	Secrets  *secrets.Controller

	Catalog    *catalog.Catalog
	Data       *datadir.Records
	Transfers  *datadir.Transfers
	Cluster    *membership.Cluster // nil on a node that stands alone
	Ownership  *ownership.Service  // nil on a node that stands alone
	Peers      *rpc.Network
	Journal    Journal
	Routes     *route.Table
	Site       route.Site
	Supervisor *supervisor.Supervisor
	Timers     *timers.Service
	Workspace  *workspace.Workspace
	Log        *slog.Logger
}

// Journal is the part of [journal.Journal] that makes what the node has recorded durable.
type Journal interface {
	Flush(context.Context) error
}

// Controller makes, changes, commands and removes instances.
type Controller struct {
	cfg      Config
	calls    calls
	removals removals
	renewed  chan struct{} // has a value when a preview's time has been set

	// swept keeps the search for orphans to the first Run. Run is called again after a failed
	// upgrade, when a removal may be under way.
	swept sync.Once
}

// calls lists what this package asks of other nodes.
type calls struct {
	clear      rpc.Method[removal, []string]
	deleteKept rpc.Method[[]catalog.Tombstone, rpc.None]
}

// New returns a Controller, which also answers the calls of other nodes.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg}
	c.renewed = make(chan struct{}, 1)
	c.removals.due = make(chan struct{}, 1)
	c.calls = calls{
		clear:      rpc.Define(cfg.Peers, "clear", rpc.Write, c.clearRemoved),
		deleteKept: rpc.Define(cfg.Peers, "delete-kept", rpc.Write, c.deleteKept),
	}
	return c
}

// Run does the removals that no user waits for, until ctx ends: expired previews, dependencies
// that a crash left behind, and this node's part in other nodes' removals.
func (c *Controller) Run(ctx context.Context) {
	var all sync.WaitGroup
	all.Go(func() { c.clearWhenDue(ctx) })
	all.Go(func() { c.expirePreviews(ctx) })
	all.Go(func() { c.swept.Do(func() { c.removeOrphans(ctx) }) })
	all.Wait()
}
