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
	report   rpc.Method[name.App, nodeReport]
	failures rpc.Method[failuresWanted, int]
}

// New returns a Gatherer, which also answers the calls of other nodes, and counts their failures for the supervisor.
func New(cfg Config) *Gatherer {
	g := &Gatherer{cfg: cfg}
	const failures = "count-failures"
	g.calls = calls{
		report:   rpc.Define(cfg.Peers, "knowledge", rpc.Read, g.reportHere),
		failures: rpc.Define(cfg.Peers, failures, rpc.Read, g.failuresHere),
	}
	cfg.Peers.AllowWorkers(failures) // The answer is only a number.
	cfg.Supervisor.CountFailuresWith(g.countFailures)
	return g
}
