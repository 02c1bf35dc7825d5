package ownership

import (
	"context"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// OwnedInstances says which instances a node may run. The catalog naming the node is not enough. The node
// owns an instance only from when the instance's state has arrived until it begins to leave.
type OwnedInstances struct {
	self name.ID
	// epochs maps an instance's id to the epoch in which it arrived. An instance
	// that was made on this node has no entry.
	epochs sync.Map
}

// noEpoch is the entry of an instance that has left, or is leaving.
const noEpoch = ^uint64(0)

// LoadOwnedInstances reads from a node's journal which instances it owns.
func LoadOwnedInstances(ctx context.Context, self name.ID, j Journal) (*OwnedInstances, error) {
	h := &OwnedInstances{self: self}
	return h, j.CopyStates(ctx, func(c journal.CopyState) {
		if c.MovingTo != 0 {
			h.epochs.Store(c.ID, noEpoch)
		} else if c.Epoch != 0 {
			h.epochs.Store(c.ID, c.Epoch)
		}
	})
}

// Has reports whether the node owns an instance.
func (h *OwnedInstances) Has(i *catalog.Instance) bool {
	if i.Node != h.self {
		return false
	}
	epoch, arrived := h.epochs.Load(i.ID)
	return arrived && epoch.(uint64) == i.Epoch || !arrived && i.Epoch == 0
}
