package lookup

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// ByOwner groups instances by the node that owns them. It leaves out names that no instance has.
func (f *Finder) ByOwner(names []name.Instance) map[name.ID][]name.Instance {
	owned := make(map[name.ID][]name.Instance)
	for _, n := range names {
		if r, ok := f.cfg.Catalog.Resolve(n); ok {
			owned[r.Node] = append(owned[r.Node], n)
		}
	}
	return owned
}

const (
	// transitTimeout is how long a command waits for its instance to finish moving.
	transitTimeout = 30 * time.Second
	// spreadTimeout is how long the answer to a change waits for the other nodes to see the change.
	spreadTimeout = time.Second
)

// Self returns the id by which the catalog names this node as an owner.
func (f *Finder) Self() name.ID { return f.cfg.Peers.Self() }

// IsWorker reports whether this node is a worker.
func (f *Finder) IsWorker() bool { return f.cfg.Cluster != nil && f.cfg.Catalog.IsWorker(f.Self()) }

// LooksAfter reports whether this node is to remove an instance whose time is up. A signing
// node does that for its own instances, and for those of workers, which may remove none.
func (f *Finder) LooksAfter(i *catalog.Instance) bool {
	return !f.IsWorker() && (i.Node == f.Self() || f.cfg.Catalog.IsWorker(i.Node))
}

// Name returns this node's name.
func (f *Finder) Name() string { return f.NameOf(f.Self()) }

// NameOf returns a node's name. Outside a cluster, that is this machine's host name.
func (f *Finder) NameOf(node name.ID) string {
	if f.cfg.Cluster == nil {
		return f.cfg.Node
	}
	return f.cfg.Cluster.NameOf(node)
}

// EveryNode returns the ids of all nodes. This node's is first.
func (f *Finder) EveryNode() []name.ID {
	all := []name.ID{f.Self()}
	for _, node := range f.cfg.Catalog.Nodes() {
		if node.ID != f.Self() {
			all = append(all, node.ID)
		}
	}
	return all
}

// CheckOwned returns nil if this node may run an instance, and otherwise the reason why not.
func (f *Finder) CheckOwned(i *catalog.Instance) error {
	if f.cfg.Ownership == nil {
		return nil
	}
	return f.cfg.Ownership.Check(i)
}

// Owns reports whether this node owns an instance. Outside a cluster, it owns them all.
func (f *Finder) Owns(i *catalog.Instance) bool {
	return f.cfg.Ownership == nil || f.cfg.Ownership.Owns(i)
}

// ResolveOwned looks up an instance for something that only its owner can do.
// It fails if this node is not the owner.
func (f *Finder) ResolveOwned(n name.Instance) (catalog.Resolved, error) {
	r, err := f.Resolve(n)
	if err == nil {
		err = f.CheckOwned(r.Instance)
	}
	return r, err
}

// Locate returns the node that must answer a call about an instance, or zero if this node
// must. If the instance is moving, Locate first waits for the move to end.
func (f *Finder) Locate(ctx context.Context, n name.Instance) (name.ID, error) {
	if err := f.AwaitMoveEnd(ctx, n); err != nil {
		return 0, err
	}
	if r, exists := f.cfg.Catalog.Resolve(n); exists && r.Node != f.Self() {
		return r.Node, nil
	}
	return 0, nil
}

// AwaitMoveEnd waits, for a limited time, until an instance is not moving to or from this node.
func (f *Finder) AwaitMoveEnd(ctx context.Context, n name.Instance) error {
	ctx, cancel := context.WithTimeout(ctx, transitTimeout)
	defer cancel()
	return f.AwaitWholeMove(ctx, n)
}

// AwaitWholeMove is like [Finder.AwaitMoveEnd], but waits for as long as ctx allows.
func (f *Finder) AwaitWholeMove(ctx context.Context, n name.Instance) error {
	if f.cfg.Ownership == nil {
		return nil
	}
	return f.cfg.Ownership.AwaitMoveEnd(ctx, n)
}

// Revision returns the revision of the catalog that this node has reached.
func (f *Finder) Revision() catalog.Revision { return f.cfg.Catalog.Revision() }

// Spread waits briefly for the other nodes to see any change made since a revision. The
// user who made the change can then send the next command to any node.
func (f *Finder) Spread(ctx context.Context, since catalog.Revision) {
	if now := f.Revision(); f.cfg.Cluster != nil && now > since {
		ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
		defer cancel()
		_ = f.cfg.Cluster.AwaitAcknowledged(ctx, now) // `torpor node ls` shows which nodes are behind.
	}
}
