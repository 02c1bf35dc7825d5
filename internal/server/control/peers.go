package control

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/peer"
	"github.com/torpor-host/torpor/internal/core/day"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// transitPatience is how long a command waits for its instance to arrive or leave.
	transitPatience = 30 * time.Second
	// spreadPatience is how long the answer to a change waits for the other nodes to have it.
	spreadPatience = time.Second
)

// none is the answer of a call that only succeeds or fails.
type none struct{}

// calls is what one node asks of another. A node that stands alone asks only itself, so each use case has one path.
type calls struct {
	abort        peer.Method[name.Instance, bool]
	activity     peer.Method[none, nodeActivity]
	arrival      peer.Method[name.Instance, none]
	checkUndoing peer.Method[dataRollback, none]
	clear        peer.Method[removal, []string]
	deleteKept   peer.Method[[]catalog.Leftover, none]
	events       peer.Method[eventsWanted, journal.Page]
	halt         peer.Method[haltWanted, *Halt]
	knowledge    peer.Method[name.App, knowledge]
	prepare      peer.Method[[]preparation, none]
	progress     peer.Method[progressWanted, Progress]
	quote        peer.Method[quotation, *Failure]
	redeem       peer.Method[string, session]
	rollBackData peer.Method[dataRollback, Promoted]
	send         peer.Method[sending, []name.Instance]
	statuses     peer.Method[statusesWanted, map[name.Instance]Status]
	strips       peer.Method[[]name.Instance, map[name.Instance]day.Strip]
	try          peer.Method[[]name.Instance, none]
}

func (c *Control) defineCalls(n *peer.Network) calls {
	return calls{
		abort:        peer.Define(n, "abort", peer.Glance, c.pending.abort),
		activity:     peer.Define(n, "activity", peer.Glance, c.ownActivity),
		arrival:      peer.Define(n, "arrival", peer.Act, c.awaitArrival),
		checkUndoing: peer.Define(n, "check-undoing", peer.Act, c.checkUndoing),
		clear:        peer.Define(n, "clear", peer.Act, c.clearRemoved),
		deleteKept:   peer.Define(n, "delete-kept", peer.Act, c.deleteKept),
		events:       peer.Define(n, "events", peer.Glance, c.eventPage),
		halt:         peer.Define(n, "halt", peer.Glance, c.ownHalt),
		knowledge:    peer.Define(n, "knowledge", peer.Read, c.shareKnowledge),
		prepare:      peer.Define(n, "prepare", peer.Act, c.prepareHere),
		progress:     peer.Define(n, "progress", peer.Read, c.ownProgress),
		quote:        peer.Define(n, "quote", peer.Glance, c.quoteHere),
		redeem:       peer.Define(n, "redeem", peer.Glance, c.redeemHere),
		rollBackData: peer.Define(n, "roll-back-data", peer.Act, c.rollBackDataHere),
		send:         peer.Define(n, "send", peer.Act, c.send),
		statuses:     peer.Define(n, "statuses", peer.Glance, c.ownStatuses),
		strips:       peer.Define(n, "strips", peer.Glance, c.ownStrips),
		try:          peer.Define(n, "try", peer.Read, c.tryHere),
	}
}

// self returns the id by which the catalog names this node as an owner.
func (c *Control) self() name.ID { return c.cfg.Peers.Self() }

// Name returns this node's.
func (c *Control) Name() string { return c.nameOf(c.self()) }

func (c *Control) nameOf(node name.ID) string {
	if c.cfg.Cluster == nil {
		return c.cfg.Node
	}
	return c.cfg.Cluster.NameOf(node)
}

// everyNode returns the nodes, this one first.
func (c *Control) everyNode() []name.ID {
	all := []name.ID{c.self()}
	for _, node := range c.cfg.Catalog.Nodes() {
		if node.ID != c.self() {
			all = append(all, node.ID)
		}
	}
	return all
}

// checkHeld returns why this node may not run an instance, or nil.
func (c *Control) checkHeld(i *catalog.Instance) error {
	if c.cfg.Ownership == nil {
		return nil
	}
	return c.cfg.Ownership.Check(i)
}

func (c *Control) holds(i *catalog.Instance) bool {
	return c.cfg.Ownership == nil || c.cfg.Ownership.Holds(i)
}

// own is resolve for what only an instance's owner can do.
func (c *Control) own(n name.Instance) (catalog.Resolved, error) {
	r, err := c.resolve(n)
	if err == nil {
		err = c.checkHeld(r.Instance)
	}
	return r, err
}

// Locate returns the other node that must be asked about an instance, or zero if it is for this one to answer.
// It first waits for an instance that is arriving or leaving.
func (c *Control) Locate(ctx context.Context, n name.Instance) (name.ID, error) {
	if err := c.awaitSettled(ctx, n); err != nil {
		return 0, err
	} else if r, exists := c.cfg.Catalog.Resolve(n); exists && r.Node != c.self() {
		return r.Node, nil
	}
	return 0, nil
}

func (c *Control) awaitSettled(ctx context.Context, n name.Instance) error {
	if c.cfg.Ownership == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, transitPatience)
	defer cancel()
	return c.cfg.Ownership.AwaitSettled(ctx, n)
}

// Revision returns how far this node has followed the catalog.
func (c *Control) Revision() catalog.Revision { return c.cfg.Catalog.Revision() }

// Spread gives the other nodes a moment to have any change since a revision, so that
// whoever made it can use any of them next.
func (c *Control) Spread(ctx context.Context, since catalog.Revision) {
	if now := c.Revision(); c.cfg.Cluster != nil && now > since {
		ctx, cancel := context.WithTimeout(ctx, spreadPatience)
		defer cancel()
		_ = c.cfg.Cluster.AwaitAcknowledged(ctx, now) // `torpor node ls` shows who is behind.
	}
}
