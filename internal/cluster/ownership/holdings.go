package ownership

import (
	"context"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// OwnedInstances says which instances a node may run. It *holds* one that the catalog gives
// it once all that belongs to the instance has arrived, and until it begins to leave.
type OwnedInstances struct {
	self name.ID
	// epochs has the epoch that each instance arrived in. One that was made here has none.
	epochs sync.Map
}

// noEpoch stands for an instance that has left, or is leaving.
const noEpoch = ^uint64(0)

// LoadOwnedInstances reads a node's from its journal.
func LoadOwnedInstances(ctx context.Context, self name.ID, j Journal) (*OwnedInstances, error) {
	h := &OwnedInstances{self: self}
	return h, j.ReplicaStates(ctx, func(c journal.ReplicaState) {
		if c.Bound != 0 {
			h.epochs.Store(c.ID, noEpoch)
		} else if c.Epoch != 0 {
			h.epochs.Store(c.ID, c.Epoch)
		}
	})
}

// Has reports whether the node holds an instance.
func (h *OwnedInstances) Has(i *catalog.Instance) bool {
	if i.Node != h.self {
		return false
	}
	epoch, arrived := h.epochs.Load(i.ID)
	return arrived && epoch.(uint64) == i.Epoch || !arrived && i.Epoch == 0
}
