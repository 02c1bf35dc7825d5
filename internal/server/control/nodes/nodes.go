// Package nodes carries out requests about whole nodes: listing, inviting, draining and removing them,
// moving instances between them, and backing up a node or replacing its keys.
package nodes

import (
	"context"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/control/accounting"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// Config holds what a [Controller] works with.
type Config struct {
	Accounting *accounting.Controller
	Lookup     *lookup.Finder
	Releases   *releases.Controller

	Node       string // the node's name if it stands alone
	Version    string // of torpor
	Catalog    *catalog.Catalog
	Data       *datadir.Records
	Cluster    *membership.Cluster // nil on a node that stands alone
	Ownership  *ownership.Service  // nil on a node that stands alone
	Peers      *rpc.Network
	Journal    Journal
	Root       *keys.Root
	Keys       *keys.Keys
	State      State
	Supervisor *supervisor.Supervisor
	Workspace  *workspace.Workspace
}

// Journal is the part of [journal.Journal] that makes what the node has recorded durable.
type Journal interface {
	Flush(context.Context) error
}

// Controller carries out requests about nodes.
type Controller struct {
	cfg   Config
	calls calls

	rebalancing sync.Mutex // held during a rebalance
}

// calls lists what this package asks of other nodes.
type calls struct {
	arrival rpc.Method[name.Instance, rpc.None]
	awake   rpc.Method[rpc.None, map[name.Instance]bool]
	moveOut rpc.Method[moveRequest, []name.Instance]
}

// New returns a Controller, which also answers the calls of other nodes.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg}
	c.calls = calls{
		arrival: rpc.Define(cfg.Peers, "arrival", rpc.Write, c.awaitArrival),
		awake:   rpc.Define(cfg.Peers, "awake", rpc.Read, c.awakeHere),
		moveOut: rpc.Define(cfg.Peers, "send", rpc.Write, c.moveOut),
	}
	return c
}
