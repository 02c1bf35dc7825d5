// Package auth knows who makes a request. It manages API tokens and console sessions, carries
// the [Caller] in a context, and records an event for each change that a caller makes.
package auth

import (
	"log/slog"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// Config holds what a [Controller] works with.
type Config struct {
	Lookup *lookup.Finder

	Catalog *catalog.Catalog
	Peers   *rpc.Network
	Journal Journal
	Keys    *keys.Keys
	Log     *slog.Logger
}

// Journal is the part of [journal.Journal] that takes events.
type Journal interface {
	Append(journal.Entry) error
}

// Controller authenticates callers, and records their changes.
type Controller struct {
	cfg     Config
	calls   calls
	codes   codes
	signIns signIns
}

// calls lists what this package asks of other nodes.
type calls struct {
	redeem rpc.Method[string, session]
}

// New returns a Controller, which also answers the calls of other nodes.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg}
	c.calls = calls{
		redeem: rpc.Define(cfg.Peers, "redeem", rpc.StaleRead, c.redeemHere),
	}
	return c
}
