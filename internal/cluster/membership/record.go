package membership

import (
	"cmp"
	"context"
	"maps"
	"net"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	maxNodes   = 256
	maxLabels  = 64
	maxAddress = 260
)

// CheckAddress validates the address at which a node's peers are to reach it.
func CheckAddress(address string) error {
	host, port, _ := net.SplitHostPort(address) // An error leaves both empty.
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" || net.ParseIP(host).IsUnspecified() || len(address) > maxAddress {
		return fault.Invalid.Errorf("other nodes cannot dial %.80q: say where they reach this one, as in --advertise 10.0.0.2:8082", address)
	}
	return nil
}

// CheckRecord returns why a node's record may not be put in the catalog, or nil.
func CheckRecord(c *catalog.Catalog, node *catalog.Node) error {
	if _, err := name.ParseNode(string(node.Name)); err != nil {
		return err
	}
	if len(node.Labels) > maxLabels {
		return fault.Invalid.Errorf("there are %d labels, and the limit is %d", len(node.Labels), maxLabels)
	}
	for key, value := range node.Labels {
		if err := name.CheckNodeLabel(key, value); err != nil {
			return err
		}
	}
	for _, other := range c.Nodes() {
		if other.ID != node.ID && other.Name == node.Name {
			return fault.Conflict.Errorf("there is a node %s already: choose another --name or, if that one is gone or never finished joining, run `torpor node rm %[1]s`", node.Name)
		}
	}
	return CheckAddress(node.Address)
}

// updateRecord brings this node's record into line with its settings, waiting for etcd if need be.
func (c *Cluster) updateRecord(ctx context.Context) {
	wanted := c.cfg.Self
	if own := c.cfg.Catalog.Node(c.Self()); own != nil && own.Worker && (cmp.Or(wanted.Name, own.Name) != own.Name || !maps.Equal(wanted.Labels, own.Labels)) {
		c.cfg.Log.Warn("a worker keeps the name and the labels that it joined with: to change them, remove it and let it join again")
	}
	for {
		err := c.cfg.Catalog.Update(ctx, c.putRecord)
		if err != nil && ctx.Err() == nil && fault.KindOf(err) != fault.Unavailable {
			c.cfg.Log.Error("the node keeps its earlier name, address and labels", "error", err)
		}
		if fault.KindOf(err) != fault.Unavailable || wait.For(ctx, time.Second) != nil {
			return
		}
	}
}

func (c *Cluster) putRecord(tx *catalog.Tx) error {
	before, wanted := c.cfg.Catalog.Node(c.Self()), c.cfg.Self
	if before == nil {
		return nil
	}
	after := *before
	if before.Worker {
		wanted.Name = before.Name
		wanted.Labels = before.Labels
	}
	after.Address, after.Labels = wanted.Address, wanted.Labels
	if wanted.Name != "" {
		after.Name = wanted.Name
	}
	if after.Name == before.Name && after.Address == before.Address && maps.Equal(after.Labels, before.Labels) {
		return nil
	}
	tx.PutNode(&after)
	return CheckRecord(c.cfg.Catalog, &after)
}
