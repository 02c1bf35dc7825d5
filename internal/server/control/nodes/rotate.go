package nodes

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/cached"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// RotateKeys replaces the keys that sign records and encrypt secrets. No
// secret's value changes, so no app restarts.
func (c *Controller) RotateKeys(ctx context.Context, r types.Rotation) (done types.Rotated, err error) {
	end, err := c.cfg.Releases.LockForMaintenance()
	if err != nil {
		return done, err
	}
	defer end()
	if c.cfg.Cluster != nil {
		return c.rotateInCluster(ctx, r)
	}
	err = c.cfg.State.RotateKeys(r.Distrust, func() error {
		return c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) (err error) {
			done.Signed, done.Sealed, err = c.cfg.Catalog.Rekey(ctx, tx, c.cfg.Root, c.cfg.Keys)
			return err
		})
	})
	return done, err
}

// rotateInCluster makes one commit, which has the new keys and everything signed and sealed with them. Every node,
// this one included, takes the keys from that commit. So the rotation has happened everywhere or nowhere.
func (c *Controller) rotateInCluster(ctx context.Context, r types.Rotation) (done types.Rotated, err error) {
	if errors.Is(c.cfg.Root.CanSign(), keys.ErrNoRoot) {
		return done, fault.Unavailable.Errorf("a cluster accepts a new root key only from the old one, which this node lacks: " +
			"run this on another signing node, or restore private/root.key and start this one again")
	}
	if err := cmp.Or(c.cfg.Root.CanSign(), c.cfg.Cluster.RequireSigned(ctx)); err != nil {
		return done, err
	}
	var next keys.Successors
	err = c.cfg.Catalog.Update(cached.SigningWith(ctx, func() *keys.Root { return next.Root }), func(tx *catalog.Tx) (err error) {
		next, done, err = c.writeSuccessors(ctx, tx, r.Distrust)
		return err
	})
	if err != nil {
		return types.Rotated{}, err
	}
	if err := c.cfg.State.AdoptKeys(c.cfg.Catalog.Handover()); err != nil { // The node has done that already, but could only log an error.
		return done, fmt.Errorf("the cluster has the new keys, and this node tries again to save them when it starts: %w", err)
	}
	return done, nil
}

func (c *Controller) writeSuccessors(ctx context.Context, tx *catalog.Tx, distrust bool) (next keys.Successors, done types.Rotated, err error) {
	var signers []ed25519.PublicKey
	for _, node := range c.cfg.Catalog.Nodes() {
		if !node.Worker {
			signers = append(signers, node.Key)
			done.Nodes = append(done.Nodes, node.Name)
		}
	}
	before, err := keys.ParseHandover(c.cfg.Catalog.Handover())
	if err != nil {
		return next, done, err
	}
	if next, err = before.Succeed(c.cfg.Root, c.cfg.Keys, distrust, signers); err != nil {
		return next, done, err
	}
	tx.PutHandover(next.Handover)
	done.Signed, done.Sealed, err = c.cfg.Catalog.Rekey(ctx, tx, next.Root, next.Keys)
	for _, i := range c.cfg.Catalog.Invitations() { // A node that has been removed could have made one, and join again with it.
		tx.DeleteInvitation(i.ID)
	}
	return next, done, err
}
