// Package clusterview collects one app's rollout state from every node. Each node keeps that state
// in its own journal, but a promotion, a rollback and pruning must take all of it into account.
package clusterview

import (
	"context"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// Config holds what a [Gatherer] works with.
type Config struct {
	Lookup *lookup.Finder

	Catalog    *catalog.Catalog
	Peers      *rpc.Network
	Journal    Journal
	Supervisor *supervisor.Supervisor
}

// Journal is the part of [journal.Journal] that makes what the node has recorded durable.
type Journal interface {
	Flush(context.Context) error
}

// Gatherer makes views, and gives other nodes this node's part of theirs.
type Gatherer struct {
	cfg   Config
	calls calls
}

// calls lists what this package asks of other nodes.
type calls struct {
	report rpc.Method[name.App, nodeReport]
}

// New returns a Gatherer, which also answers the calls of other nodes.
func New(cfg Config) *Gatherer {
	g := &Gatherer{cfg: cfg}
	g.calls = calls{
		report: rpc.Define(cfg.Peers, "knowledge", rpc.Read, g.reportHere),
	}
	return g
}
