// Package workers has both ends of what a worker asks of other nodes. A worker has no key to sign with, and is
// trusted with its own instances only. So each answer checks who asks, and any other call from a worker is refused.
package workers

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/server/control/instances"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// catchUpTimeout is how long a worker waits for its own catalog to show what a signing node has answered.
const catchUpTimeout = 10 * time.Second

// Config holds what a [Controller] works with.
type Config struct {
	Lookup    *lookup.Finder
	Instances *instances.Controller

	Catalog      *catalog.Catalog
	Cluster      *membership.Cluster // nil on a node that stands alone
	ReleaseCache *releasecache.Cache
	Peers        *rpc.Network
	Log          *slog.Logger
}

// Controller makes a worker's calls, and answers those of workers.
type Controller struct {
	cfg    Config
	calls  calls
	orders orders
}

// calls lists what this package asks of signing nodes.
type calls struct {
	dependency rpc.Method[dependencyRequest, rpc.None]
	propose    rpc.Method[catalog.Proposal, outcome]
	release    rpc.Method[releasecache.Object, []byte]
}

// New returns a Controller. On a worker, it also makes the catalog's updates go through a signing node.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg}
	c.calls = calls{
		dependency: rpc.Define(cfg.Peers, "dependency", rpc.Write, c.makeDependency),
		propose:    rpc.Define(cfg.Peers, "propose", rpc.Write, c.accept),
		release:    rpc.Define(cfg.Peers, "release", rpc.Write, c.readRelease),
	}
	// With the last two, a worker has a node fetch releases before a move, and
	// has it delete data that the catalog says is to be deleted.
	cfg.Peers.AllowWorkers("dependency", "propose", "release", "prepare", "delete-kept")
	if cfg.Lookup.IsWorker() {
		cfg.Catalog.ProposeWith(c.propose)
	}
	return c
}

// outcome is the answer to a proposal.
type outcome struct {
	Revision catalog.Revision `json:"revision"` // which the signing node has reached
	Stale    bool             `json:"stale,omitzero"`
	Refused  bool             `json:"refused,omitzero"`
}

// propose implements [catalog.Proposer]. A proposal that has been committed is stale, so it is safe to repeat.
func (c *Controller) propose(ctx context.Context, p catalog.Proposal) (catalog.Revision, error) {
	answer, err := c.calls.propose.CallSigningNode(ctx, p)
	switch {
	case errors.Is(err, rpc.ErrSilent):
		return 0, fault.Unavailable.Errorf("%w; %w", err, catalog.ErrUnknown)
	case err != nil:
		return 0, err
	case answer.Refused:
		return 0, keys.ErrWorker
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if err := c.cfg.Catalog.Await(ctx, answer.Revision); err != nil {
		return 0, fault.Unavailable.Errorf("this node is behind the catalog: %w; %w", cmp.Or(c.cfg.Cluster.Trouble(), err), catalog.ErrUnknown)
	}
	if answer.Stale {
		return 0, catalog.ErrStale
	}
	return answer.Revision, nil
}

func (c *Controller) accept(ctx context.Context, p catalog.Proposal) (outcome, error) {
	worker := rpc.WorkerOf(ctx)
	if c.cfg.Lookup.IsWorker() { // It would pass the proposal on as its own.
		return outcome{Refused: true}, nil
	}
	err := c.cfg.Catalog.Accept(ctx, worker, p, catalog.Limits{CheckAddress: membership.CheckAddress, IsOrdered: c.orders.has})
	answer := outcome{Revision: c.cfg.Catalog.Revision(), Stale: errors.Is(err, catalog.ErrStale), Refused: errors.Is(err, catalog.ErrNotAllowed)}
	if answer.Refused {
		c.cfg.Log.Warn("a worker's change is refused", "node", c.cfg.Lookup.NameOf(worker), "error", err)
	}
	if answer.Stale || answer.Refused {
		return answer, nil
	}
	return answer, err
}

// ReleaseObject implements [releasecache.Config.Ask].
func (c *Controller) ReleaseObject(ctx context.Context, o releasecache.Object) ([]byte, error) {
	return c.calls.release.CallSigningNode(ctx, o)
}

func (c *Controller) readRelease(ctx context.Context, o releasecache.Object) ([]byte, error) {
	if c.cfg.Lookup.IsWorker() || c.cfg.ReleaseCache == nil {
		return nil, keys.ErrWorker
	}
	return c.cfg.ReleaseCache.Read(ctx, rpc.WorkerOf(ctx), o)
}
