package node

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/forward"
	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/edge"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// transferRecordTimeout is how long a node that is exiting waits for etcd to have its instances' latest state.
const transferRecordTimeout = time.Second

// ownershipParts is the part of a node that deals with which node runs which
// instance. On a node that stands alone, every field is nil.
type ownershipParts struct {
	owned   *ownership.OwnedInstances
	service *ownership.Service
	forward *forward.Peers
}

// ownedCatalog returns a view of the catalog with only the instances that this node may run.
func (n *Node) ownedCatalog() catalog.Part {
	if n.owning.owned == nil {
		return catalog.Part{Catalog: n.catalog}
	}
	return catalog.Part{Catalog: n.catalog, Has: n.owning.owned.Has}
}

func (n *Node) loadOwnedInstances(ctx context.Context) (err error) {
	if n.cluster != nil {
		n.owning.owned, err = ownership.LoadOwnedInstances(ctx, n.cluster.Self(), n.journal)
	}
	return err
}

func (n *Node) openOwnership(context.Context) error {
	if n.cluster != nil {
		n.owning.service = ownership.New(ownership.Config{
			OwnedInstances: n.owning.owned, Catalog: n.catalog, Cluster: n.cluster, Data: ownershipData{n.data.Transfers, n.data.Records}, Journal: n.journal, Logs: n.logs, Log: n.cfg.Log,
			Token: n.state.Keys.Token,
			Node: func() ownership.Node {
				<-n.supervising
				return ownership.Node{Supervisor: n.supervisor, Timers: n.timers, Apply: n.ownedChanged}
			},
		})
		n.owning.forward = forward.New(n.catalog, n.cluster, n.HandedOver)
	}
	return nil
}

// recoverOwnership finds the moves that were half done. It returns the gates that requests must pass.
func (n *Node) recoverOwnership(ctx context.Context) (upgrade.Supervisor, error) {
	if n.cluster == nil {
		return n.supervisor, nil
	}
	err := n.owning.service.Recover(ctx)
	return ownership.Gates{Supervisor: n.supervisor, Service: n.owning.service}, err
}

func (n *Node) edgePeers() edge.Peers {
	if n.cluster == nil {
		return nil
	}
	return n.owning.forward
}

// hasChecked implements [edge.Config.HasChecked]. A connection that is from no peer is from this node's previous process.
func (n *Node) hasChecked(conn net.Conn, instance name.Instance) bool {
	peer := membership.PeerOf(conn)
	return peer == 0 || n.owning.forward.HasChecked(peer, instance)
}

// takePart starts the node's work in a cluster. It serves other nodes until ctx
// ends, and moves instances in and out until r.endOwning is called.
func (r *running) takePart(ctx context.Context) {
	r.endOwning = func() {}
	if r.cluster == nil {
		return
	}
	visitors := r.cluster.Listener(membership.Edge)
	r.parts.Go(func() error { return r.ingress.server.ServeRelay(visitors) })
	r.parts.Go(func() error { r.owning.forward.Run(ctx); return nil })
	r.parts.Go(func() error {
		r.cluster.Run(ctx, r.membership.listener)
		_ = visitors.Close() // Closing these listeners cannot fail.
		_ = r.cluster.Listener(membership.API).Close()
		return nil
	})

	owning, cancel := context.WithCancel(ctx)
	var service sync.WaitGroup
	service.Go(func() { r.owning.service.Run(owning) })
	r.endOwning = func() {
		flushing, giveUp := context.WithTimeout(owning, transferRecordTimeout)
		defer giveUp()
		r.owning.service.Flush(flushing)
		cancel()
		service.Wait()
	}
}

// peerAPI returns the handler for other nodes' calls.
func (n *Node) peerAPI() http.Handler {
	return rpc.Identify(n.apis.barrier.Handler(n.apis.network, n.toSuccessor()))
}
