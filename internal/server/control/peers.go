package control

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/uptime"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// transitTimeout is how long a command waits for its instance to finish moving.
	transitTimeout = 30 * time.Second
	// spreadTimeout is how long the answer to a change waits for the other nodes to see the change.
	spreadTimeout = time.Second
)

// none is the answer of a call that only succeeds or fails.
type none struct{}

// calls is what one node asks of another. A node that stands alone asks only itself, so each use case has one path.
type calls struct {
	abort        rpc.Method[name.Instance, bool]
	activity     rpc.Method[none, nodeActivity]
	arrival      rpc.Method[name.Instance, none]
	checkUndoing rpc.Method[dataRollback, none]
	clear        rpc.Method[removal, []string]
	deleteKept   rpc.Method[[]catalog.Tombstone, none]
	events       rpc.Method[eventsWanted, journal.Page]
	halt         rpc.Method[haltWanted, *Halt]
	nodeReport   rpc.Method[name.App, nodeReport]
	prepare      rpc.Method[[]preparation, none]
	progress     rpc.Method[progressWanted, Progress]
	quote        rpc.Method[outputRequest, *Failure]
	redeem       rpc.Method[string, session]
	rollBackData rpc.Method[dataRollback, Promoted]
	send         rpc.Method[moveRequest, []name.Instance]
	statuses     rpc.Method[statusesWanted, map[name.Instance]Status]
	strips       rpc.Method[[]name.Instance, map[name.Instance]uptime.Strip]
	try          rpc.Method[[]name.Instance, none]
}

func (c *Control) defineCalls(n *rpc.Network) calls {
	return calls{
		abort:        rpc.Define(n, "abort", rpc.StaleRead, c.pending.abort),
		activity:     rpc.Define(n, "activity", rpc.StaleRead, c.ownActivity),
		arrival:      rpc.Define(n, "arrival", rpc.Write, c.awaitArrival),
		checkUndoing: rpc.Define(n, "check-undoing", rpc.Write, c.checkSnapshots),
		clear:        rpc.Define(n, "clear", rpc.Write, c.clearRemoved),
		deleteKept:   rpc.Define(n, "delete-kept", rpc.Write, c.deleteKept),
		events:       rpc.Define(n, "events", rpc.StaleRead, c.eventPage),
		halt:         rpc.Define(n, "halt", rpc.StaleRead, c.ownHalt),
		nodeReport:   rpc.Define(n, "knowledge", rpc.Read, c.reportHere),
		prepare:      rpc.Define(n, "prepare", rpc.Write, c.prepareHere),
		progress:     rpc.Define(n, "progress", rpc.Read, c.ownProgress),
		quote:        rpc.Define(n, "quote", rpc.StaleRead, c.quoteHere),
		redeem:       rpc.Define(n, "redeem", rpc.StaleRead, c.redeemHere),
		rollBackData: rpc.Define(n, "roll-back-data", rpc.Write, c.rollBackDataHere),
		send:         rpc.Define(n, "send", rpc.Write, c.moveOut),
		statuses:     rpc.Define(n, "statuses", rpc.StaleRead, c.ownStatuses),
		strips:       rpc.Define(n, "strips", rpc.StaleRead, c.ownStrips),
		try:          rpc.Define(n, "try", rpc.Read, c.tryHere),
	}
}

// self returns the id by which the catalog names this node as an owner.
func (c *Control) self() name.ID { return c.cfg.Peers.Self() }

// Name returns this node's name.
func (c *Control) Name() string { return c.nameOf(c.self()) }

func (c *Control) nameOf(node name.ID) string {
	if c.cfg.Cluster == nil {
		return c.cfg.Node
	}
	return c.cfg.Cluster.NameOf(node)
}

// everyNode returns the ids of all nodes. This node's is first.
func (c *Control) everyNode() []name.ID {
	all := []name.ID{c.self()}
	for _, node := range c.cfg.Catalog.Nodes() {
		if node.ID != c.self() {
			all = append(all, node.ID)
		}
	}
	return all
}

// checkOwned returns nil if this node may run an instance, and otherwise the reason why not.
func (c *Control) checkOwned(i *catalog.Instance) error {
	if c.cfg.Ownership == nil {
		return nil
	}
	return c.cfg.Ownership.Check(i)
}

func (c *Control) owns(i *catalog.Instance) bool {
	return c.cfg.Ownership == nil || c.cfg.Ownership.Owns(i)
}

// resolveOwned looks up an instance for something that only its owner can do.
// It fails if this node is not the owner.
func (c *Control) resolveOwned(n name.Instance) (catalog.Resolved, error) {
	r, err := c.resolve(n)
	if err == nil {
		err = c.checkOwned(r.Instance)
	}
	return r, err
}

// Locate returns the node that must answer a call about an instance, or zero if this node
// must. If the instance is moving, Locate first waits for the move to end.
func (c *Control) Locate(ctx context.Context, n name.Instance) (name.ID, error) {
	if err := c.awaitSettled(ctx, n); err != nil {
		return 0, err
	}
	if r, exists := c.cfg.Catalog.Resolve(n); exists && r.Node != c.self() {
		return r.Node, nil
	}
	return 0, nil
}

func (c *Control) awaitSettled(ctx context.Context, n name.Instance) error {
	if c.cfg.Ownership == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, transitTimeout)
	defer cancel()
	return c.cfg.Ownership.AwaitSettled(ctx, n)
}

// Revision returns the revision of the catalog that this node has reached.
func (c *Control) Revision() catalog.Revision { return c.cfg.Catalog.Revision() }

// Spread waits briefly for the other nodes to see any change made since a revision. The
// user who made the change can then send the next command to any node.
func (c *Control) Spread(ctx context.Context, since catalog.Revision) {
	if now := c.Revision(); c.cfg.Cluster != nil && now > since {
		ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
		defer cancel()
		_ = c.cfg.Cluster.AwaitAcknowledged(ctx, now) // `torpor node ls` shows which nodes are behind.
	}
}
