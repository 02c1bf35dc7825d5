package node

import (
	"context"
	"errors"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/cached"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// signer returns the node as it signs and verifies its cluster's catalog.
func (n *Node) signer() cached.Signer {
	return cached.Signer{Node: n.state.Node, Root: n.state.Root, Adopt: func(handover []byte) {
		if err := n.state.AdoptKeys(handover); err != nil {
			n.cfg.Log.Error("the cluster has new keys, which this node tries again to take when it starts", "error", err)
		}
	}}
}

// adoptKeys takes the keys of the latest rotation in the node's copy of its cluster's catalog. The
// previous process may have ended before it saved them, and the catalog cannot be read without them.
func (n *Node) adoptKeys(ctx context.Context) error {
	if n.state.Cluster == 0 {
		return nil
	}
	handover, err := n.store.Get(ctx, catalog.HandoverKey)
	if err != nil {
		return err
	}
	err = n.state.AdoptKeys(handover.Value)
	if errors.Is(err, statedir.ErrKeysNotSaved) {
		n.cfg.Log.Error("the node uses the cluster's new keys, but its files still have the old ones", "error", err)
		return nil
	}
	return err
}

// receiveKeys lets a worker open its instances' secrets and tokens.
func (n *Node) receiveKeys() error {
	if !n.state.Keys.IsWorker() {
		return nil
	}
	return n.state.Keys.Receive(n.state.PeerKey, func(instance name.Instance, id name.ID) *[32]byte {
		if r, ok := n.catalog.Resolve(instance); ok && r.ID == id && r.Node == n.state.Node {
			return (*[32]byte)(r.SealedToken)
		}
		return nil
	})
}
