// Package data carries out the `torpor data` commands: snapshots, restores, pulls, pushes and
// verification. Package datadir does the work on the files.
package data

import (
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

// Config holds what a [Controller] works with.
type Config struct {
	Lookup *lookup.Finder
	Peers  *rpc.Network

	Data         *datadir.Service
	BundleLimits bundle.Limits
}

// Controller carries out requests about an instance's data, on the node that owns the instance.
type Controller struct {
	cfg   Config
	offer rpc.Method[datadir.Offer, bool]
}

// New returns a Controller.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg}
	c.offer = rpc.Define(cfg.Peers, "offer-data", rpc.Write, c.takeOffer)
	return c
}
