// Package secrets sets and lists the environment variables that users give with `torpor env`. They are
// stored in the catalog, encrypted with the node's key.
package secrets

import (
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// Config holds what a [Controller] works with.
type Config struct {
	Lookup   *lookup.Finder
	Releases *releases.Controller

	Catalog    *catalog.Catalog
	Peers      *rpc.Network
	Keys       *keys.Keys
	Supervisor *supervisor.Supervisor
}

// Controller changes and lists secrets.
type Controller struct {
	cfg   Config
	calls calls
}

// calls lists what this package asks of other nodes.
type calls struct {
	halt rpc.Method[haltWanted, *types.Halt]
}

// New returns a Controller, which also answers the calls of other nodes.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg}
	c.calls = calls{
		halt: rpc.Define(cfg.Peers, "halt", rpc.StaleRead, c.ownHalt),
	}
	return c
}
