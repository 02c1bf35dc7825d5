package instances

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// removal asks a node to stop, and clean up after, instances that have been deleted from the catalog.
type removal struct {
	App        name.App            `json:"app"`
	Tombstones []catalog.Tombstone `json:"leftovers"`
	DeleteData bool                `json:"delete_data"`
}

// removals lists what this node has seen removed from the cluster's catalog. The node that made a removal
// normally asks each owner to clean up, but it can die first. So each node also cleans up in the background,
// unasked.
type removals struct {
	due chan struct{} // has a value when apps is not empty
	// clearing is locked for writing by the background clean-up, and for reading by a clean-up that
	// a user waits for. So no background clean-up is still running when a removal returns. One that
	// was could stop a new instance that has since reused the data.
	clearing sync.RWMutex

	mu        sync.Mutex // guards the fields below
	apps      map[name.App]bool
	instances map[name.ID]bool
}

// Changed notes a change to the catalog, which another node may have made. It does not block.
func (c *Controller) Changed(change catalog.Change) {
	if len(change.Apps)+len(change.Moved) > 0 {
		wait.Notify(c.renewed)
	}
	r := &c.removals
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.apps == nil {
		r.apps, r.instances = make(map[name.App]bool), make(map[name.ID]bool)
	}
	for _, id := range change.Removed {
		r.instances[id] = true
	}
	for _, app := range slices.Concat(change.Apps, change.Tombstones) {
		r.apps[app] = true
		wait.Notify(r.due)
	}
}

func (c *Controller) clearWhenDue(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.removals.due:
		}
		if err := c.clearUnasked(ctx); err != nil && ctx.Err() == nil {
			c.cfg.Log.Warn("some files of removed instances or old releases remain until the node's next start", "error", err)
		}
	}
}

func (c *Controller) clearUnasked(ctx context.Context) (err error) {
	r := &c.removals
	r.clearing.Lock()
	defer r.clearing.Unlock()
	r.mu.Lock()
	apps, instances := r.apps, r.instances
	r.apps, r.instances = nil, nil
	r.mu.Unlock()
	for _, app := range slices.Sorted(maps.Keys(apps)) {
		fresh := slices.DeleteFunc(c.ownTombstones(app), func(l catalog.Tombstone) bool { return !instances[l.ID] })
		err = errors.Join(err, c.clearTombstones(ctx, app, fresh, false), c.cfg.Releases.PruneViews(ctx, app))
	}
	if ctx.Err() != nil { // Put the work back. It is done after all if an upgrade is called off.
		c.Changed(catalog.Change{Tombstones: slices.Collect(maps.Keys(apps)), Removed: slices.Collect(maps.Keys(instances))})
	}
	return err
}

// clearRemoved returns once none of the removed instances runs on this node. It says where their data is kept.
func (c *Controller) clearRemoved(ctx context.Context, asked removal) (kept []string, _ error) {
	r := &c.removals
	r.clearing.RLock()
	defer r.clearing.RUnlock()
	fresh := slices.DeleteFunc(slices.Clone(asked.Tombstones), func(l catalog.Tombstone) bool { return l.Node != c.cfg.Lookup.Self() })
	r.mu.Lock()
	for _, l := range fresh {
		delete(r.instances, l.ID)
	}
	r.mu.Unlock()
	err := c.clearTombstones(context.WithoutCancel(ctx), asked.App, fresh, true)
	for _, l := range fresh {
		if !asked.DeleteData && !l.Delete && len(kept) < maxKeptListed && c.hasData(l) {
			kept = append(kept, c.whereIs(l))
		}
	}
	return kept, err
}

func (c *Controller) ownTombstones(app name.App) []catalog.Tombstone {
	return slices.DeleteFunc(c.cfg.Catalog.Tombstones(app), func(l catalog.Tombstone) bool { return l.Node != c.cfg.Lookup.Self() })
}

// clearTombstones stops all launches of the freshly removed instances, and deletes the data of
// every tombstone that is marked for deletion. It also drops the fresh tombstones of instances
// that never had data. asked means that a user waits for the result.
func (c *Controller) clearTombstones(ctx context.Context, app name.App, fresh []catalog.Tombstone, asked bool) error {
	marked := slices.DeleteFunc(c.ownTombstones(app), func(l catalog.Tombstone) bool { return !l.Delete })
	// Another removal may still be stopping some of the marked instances.
	if err := c.cfg.Supervisor.Forget(ctx, tombstoneIDs(slices.Concat(fresh, marked))); err != nil {
		return err
	}
	for _, l := range marked {
		if err := c.deleteData(ctx, l); err != nil {
			return fmt.Errorf("delete the data of %s: %w", l.Instance, err)
		}
	}
	absent := c.deleteElsewhere(ctx, marked)
	return c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		for _, l := range marked {
			switch {
			case absent == 0 || l.Epoch == 0:
				tx.DeleteTombstone(l)
			case asked || !c.isLive(absent):
				// Two live nodes that cannot reach each other must not keep passing the tombstone between them.
				l.Node = absent // The absent node deletes its own copy when it is back, and then asks the others again.
				tx.PutTombstone(l)
			}
		}
		for _, l := range fresh {
			if !c.hasData(l) {
				tx.DeleteTombstone(l)
			}
		}
		return nil
	})
}

// deleteElsewhere asks the other nodes to delete what they still have of instances that have
// changed owners. It returns a node that did not answer, or zero if all did.
func (c *Controller) deleteElsewhere(ctx context.Context, marked []catalog.Tombstone) (absent name.ID) {
	moved := slices.DeleteFunc(slices.Clone(marked), func(l catalog.Tombstone) bool { return l.Epoch == 0 })
	if len(moved) == 0 {
		return 0
	}
	others := c.cfg.Lookup.EveryNode()[1:]
	for n, reply := range c.calls.deleteKept.CallAll(ctx, others, moved) {
		if reply.Err != nil {
			c.cfg.Log.Warn("a node has yet to delete what it has of a removed instance", "node", c.cfg.Lookup.NameOf(others[n]), "error", reply.Err)
			absent = others[n]
		}
	}
	return absent
}

func (c *Controller) isLive(node name.ID) bool {
	return slices.ContainsFunc(c.cfg.Cluster.Members(), func(m membership.Member) bool { return m.ID == node && m.Live })
}

// deleteKept deletes the data and logs that this node has of removed instances
// whose last owner was another node. The caller may be a worker, so only the catalog says what is to be deleted.
func (c *Controller) deleteKept(ctx context.Context, asked []catalog.Tombstone) (rpc.None, error) {
	var marked []catalog.Tombstone
	for _, one := range asked {
		if l, exists := c.cfg.Catalog.Tombstone(one.Instance.App(), one.ID); exists && l.Delete {
			marked = append(marked, l)
		}
	}
	err := c.cfg.Supervisor.Forget(ctx, tombstoneIDs(marked))
	for _, l := range marked {
		if err == nil {
			err = c.cfg.Transfers.Forget(ctx, l)
		}
	}
	return rpc.None{}, errors.Join(err, c.cfg.Journal.Flush(ctx))
}

func (c *Controller) deleteData(ctx context.Context, l catalog.Tombstone) error {
	mayHaveTransferRecord := c.cfg.Ownership != nil && (l.Epoch > 0 || c.cfg.Data.CopyState(l.ID).ID != 0)
	if err := c.cfg.Transfers.Forget(ctx, l); err != nil || !mayHaveTransferRecord {
		return err
	}
	return c.cfg.Ownership.Forget(ctx, l.ID)
}

func (c *Controller) dataDir(l catalog.Tombstone) string {
	return c.cfg.Workspace.DataDir(l.Instance, l.ID)
}

func (c *Controller) hasData(l catalog.Tombstone) bool {
	return l.Epoch > 0 || c.cfg.Data.IsOnNode(&catalog.Instance{Name: l.Instance, ID: l.ID}) || c.cfg.Data.Status(l.ID).InBucket
}

// whereIs tells a user where a removed instance's data is kept.
func (c *Controller) whereIs(l catalog.Tombstone) string {
	if l.Node != c.cfg.Lookup.Self() {
		return "the storage of node " + c.cfg.Lookup.NameOf(l.Node)
	}
	if c.cfg.Data.Status(l.ID).Parked || l.Epoch > 0 && !c.cfg.Data.IsOnNode(&catalog.Instance{Name: l.Instance, ID: l.ID}) {
		return c.cfg.Data.Bucket()
	}
	return c.dataDir(l)
}

func tombstoneIDs(tombstones []catalog.Tombstone) []name.ID {
	ids := make([]name.ID, len(tombstones))
	for n, l := range tombstones {
		ids[n] = l.ID
	}
	return ids
}
