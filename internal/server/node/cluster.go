package node

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/cached"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

// clusterParts is what a node has only if it is in a cluster, besides [Node.cluster].
type clusterParts struct {
	listener net.Listener
	etcd     *etcd.Client
	store    *cached.Store
}

// PeerAddr returns the address on which the node listens for other nodes, or nil.
func (n *Node) PeerAddr() net.Addr {
	if n.membership.listener == nil {
		return nil
	}
	return n.membership.listener.Addr()
}

// checkMembership refuses settings that do not fit the state. In particular, a member of
// a cluster must not run alone on its copy of the cluster's catalog.
func (n *Node) checkMembership() error {
	if n.state.Cluster != 0 && !n.cfg.inCluster() {
		return fault.Invalid.Errorf("the state in %s belongs to a cluster: give the --catalog and --bucket that its nodes use, or choose another --state", n.state.Dir)
	}
	if n.isDrill() && n.cfg.inCluster() {
		return fault.Invalid.Errorf("the state in %s is a drill's, and cannot be part of a cluster: leave --catalog out", n.state.Dir)
	}
	return nil
}

func (n *Node) listenForPeers(ctx context.Context) error {
	if err := n.checkMembership(); err != nil || !n.cfg.inCluster() {
		return err
	}
	l, err := n.listenTCP(ctx, "peer", n.cfg.Peer)
	if err == nil {
		n.membership.listener = l
	}
	return err
}

// ownRecord returns the catalog record that the node's settings call for.
func (n *Node) ownRecord() catalog.Node { return n.cfg.record(n.state.Node, n.PeerAddr().String()) }

// catalogStore returns the store that the catalog is to use. It contacts nothing.
func (n *Node) catalogStore() (_ catalog.Store, err error) {
	m := &n.membership
	if n.state.Cluster == 0 {
		return n.store, nil
	}
	if m.etcd, err = etcd.Dial(n.cfg.Catalog, n.state.Cluster); n.keep(m.etcd, err) != nil {
		return nil, err
	}
	m.store = cached.New(n.store, m.etcd, n.signer(), n.cfg.Log)
	return m.store, nil
}

// openCluster begins to renew the node's lease, and goes on doing so until the node is closed.
func (n *Node) openCluster(context.Context) (err error) {
	if n.state.Cluster == 0 {
		return nil
	}
	n.cluster, err = membership.New(membership.Config{
		Self: n.ownRecord(), Key: n.state.PeerKey, Lease: n.cfg.Lease, Version: n.cfg.Version,
		Catalog: n.catalog, Etcd: n.membership.etcd, Trouble: n.membership.store.Trouble, Store: n.membership.store,
		Capabilities: n.capabilities, Welcome: n.welcome, Log: n.cfg.Log,
	})
	if err != nil {
		return err
	}
	n.membersChanged(catalog.Change{Nodes: true})
	ctx, cancel := context.WithCancel(context.Background())
	var renewer sync.WaitGroup
	renewer.Go(func() { n.cluster.KeepLease(ctx) })
	return n.keep(&cleanup{do: func() { cancel(); renewer.Wait() }}, nil)
}

func (n *Node) membersChanged(change catalog.Change) {
	if n.cluster == nil {
		return
	}
	n.cluster.Apply(change)
	if change.Nodes && n.cluster.Removed() {
		n.membership.store.Forbid(membership.ErrRemoved)
	}
}

func (n *Node) welcome(newcomer *catalog.Node) (membership.Welcome, error) {
	keys, err := n.state.KeysFor(newcomer)
	if err != nil {
		return membership.Welcome{}, fmt.Errorf("read the keys that a new node needs: %w", err)
	}
	return membership.Welcome{Keys: keys, Settings: n.cfg.sharedSettings()}, nil
}

func (n *Node) capabilities(ctx context.Context) []membership.Capability {
	all := []membership.Capability{membership.Platform(runtime.GOOS, runtime.GOARCH)}
	if _, err := docker.EngineVersion(ctx); err == nil {
		all = append(all, membership.Containers)
	}
	if own, err := cgroup.Own(); err == nil && own.MayDivide() && !n.cfg.NoCgroups {
		limits := map[cgroup.Controller]membership.Capability{cgroup.Memory: membership.MemoryLimit, cgroup.CPU: membership.CPULimit, cgroup.PIDs: membership.PidsLimit}
		for controller, limit := range limits {
			if !slices.Contains(own.Lacking(), controller) {
				all = append(all, limit)
			}
		}
	}
	slices.Sort(all)
	return all
}
