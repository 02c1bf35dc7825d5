package membership

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	maxInvitations = 1000
	// pageBytes is about how much of the catalog one message carries.
	pageBytes = 256 << 10
)

// Invite returns a token with which one machine may join through this node, as a worker or as a signing node.
func (c *Cluster) Invite(ctx context.Context, expires time.Time, worker bool) (string, error) {
	if worker {
		if err := c.checkReadyForWorkers(ctx); err != nil {
			return "", err
		}
	}
	t := token{fingerprint: sha256.Sum256(c.cfg.Key.Public().(ed25519.PublicKey)), address: c.cfg.Self.Address}
	_, _ = rand.Read(t.secret[:]) // It never fails.
	hash := sha256.Sum256(t.secret[:])
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		open := 0
		for _, i := range c.cfg.Catalog.Invitations() {
			if time.Now().After(i.Expires) {
				tx.DeleteInvitation(i.ID)
				continue
			}
			open++
			if open >= maxInvitations {
				return fault.TooMany.Errorf("there are %d unused join tokens, which is the limit: use one, or wait for some to expire", open)
			}
		}
		tx.PutInvitation(&catalog.Invitation{ID: name.NewID(), Hash: hash[:], Expires: expires, Worker: worker})
		return nil
	})
	if err != nil {
		return "", err
	}
	return t.text(), nil
}

func (c *Cluster) serveJoin(ctx context.Context, secure *tls.Conn) {
	w := newWire(secure, maxMessage)
	asked, err := receive[application](w)
	if err != nil {
		return
	}
	asked.Node.Key, asked.Node.Draining = keyOf(secure.ConnectionState()), false
	welcome, err := c.enrol(ctx, asked)
	if err != nil {
		_ = send(w, decision{Refusal: err.Error(), Kind: fault.KindOf(err)}) // If this fails, the joining node has gone.
		return
	}
	c.cfg.Log.Info("a node has joined", "node", asked.Node.Name, "address", asked.Node.Address, "worker", welcome.Worker)
	if err = send(w, decision{Welcome: welcome}); err == nil {
		err = c.sendCatalog(ctx, w)
	}
	if err != nil {
		c.cfg.Log.Warn("a node did not finish joining; `torpor node rm` removes it", "node", asked.Node.Name, "error", err)
	}
}

// enrol uses up an invitation and adds the node to the catalog, in one commit.
func (c *Cluster) enrol(ctx context.Context, asked application) (welcome Welcome, err error) {
	// Check first, so that a caller with no token cannot delay updates to the catalog.
	if _, err := c.invitation(asked.Secret); err != nil {
		return welcome, err
	}
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		invitation, err := c.invitation(asked.Secret)
		if err != nil {
			return err
		}
		if err := c.checkNewcomer(&asked.Node); err != nil {
			return err
		}
		asked.Node.Worker = invitation.Worker
		tx.DeleteInvitation(invitation.ID)
		tx.PutNode(&asked.Node)
		welcome, err = c.cfg.Welcome(&asked.Node)
		welcome.Worker = invitation.Worker
		return err
	})
	welcome.Cluster = c.cfg.Etcd.Cluster()
	return welcome, err
}

func (c *Cluster) invitation(secret []byte) (*catalog.Invitation, error) {
	hash := sha256.Sum256(secret)
	for _, i := range c.cfg.Catalog.Invitations() {
		if subtle.ConstantTimeCompare(i.Hash, hash[:]) != 1 {
			continue
		}
		if time.Now().After(i.Expires) {
			return nil, fault.Unauthorized.Errorf("the token expired at %s: make another with `torpor node token`", i.Expires.Format(time.RFC3339))
		}
		return i, nil
	}
	return nil, fault.Unauthorized.Errorf("the token has been used, or has expired: make another with `torpor node token`")
}

func (c *Cluster) checkNewcomer(node *catalog.Node) error {
	nodes := c.cfg.Catalog.Nodes()
	isSame := func(other *catalog.Node) bool { return other.ID == node.ID || bytes.Equal(other.Key, node.Key) }
	switch {
	case node.ID == 0 || node.Key == nil || slices.ContainsFunc(nodes, isSame):
		return fault.Invalid.Errorf("a node that joins needs an id and an Ed25519 key of its own")
	case len(nodes) >= maxNodes:
		return fault.TooMany.Errorf("there are %d nodes, which is the limit: remove one with `torpor node rm`", len(nodes))
	}
	return CheckRecord(c.cfg.Catalog, node)
}

func (c *Cluster) sendCatalog(ctx context.Context, w *wire) error {
	var next page
	size := 0
	revision, err := c.cfg.Catalog.Export(ctx, func(e catalog.Entry) error {
		next.Entries = append(next.Entries, e)
		size += len(e.Key) + len(e.Value)
		if size < pageBytes {
			return nil
		}
		full := next
		next, size = page{}, 0
		return send(w, full)
	})
	if err != nil {
		return err
	}
	next.Revision = revision
	return send(w, next)
}
