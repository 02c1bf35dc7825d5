package rpc

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

// callerHeader names the node that makes a call. [Identify] sets it from the connection. It is a
// header, so that it is still there when the old process of an upgrade forwards the call.
const callerHeader = "Torpor-Caller"

type (
	peerKey   struct{}
	workerKey struct{}
	signerKey struct{}
)

// ConnContext is the [http.Server.ConnContext] of the server for other nodes' calls.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, peerKey{}, membership.PeerOf(conn))
}

// Identify marks each request with the node that has sent it, whatever the request says about that.
// It passes on only the paths below [Prefix], because next may forward them to the admin socket.
func Identify(next http.Handler) http.Handler {
	calls := http.NewServeMux()
	calls.HandleFunc(Prefix+"/", func(w http.ResponseWriter, r *http.Request) {
		peer, _ := r.Context().Value(peerKey{}).(name.ID)
		r.Header.Del("Connection") // A proxy drops the headers that this one names.
		r.Header.Set(callerHeader, peer.String())
		next.ServeHTTP(w, r)
	})
	return calls
}

// AllowWorkers lets workers call the methods of those names. Call it before the network serves.
func (n *Network) AllowWorkers(called ...string) {
	for _, one := range called {
		if n != nil {
			n.forWorkers[Prefix+callPath+one] = true
		}
	}
}

// ServeHTTP serves another node's call. A caller that is not a signing node counts as a worker.
func (n *Network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	marked := r.Header.Get(callerHeader)
	caller, _ := name.ParseID(marked) // After an error it is zero, which no node has.
	if marked == "" || n.catalog.IsSigningNode(caller) {
		n.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), signerKey{}, caller)))
		return
	}
	if _, pattern := n.mux.Handler(r); caller == 0 || !n.forWorkers[strings.TrimPrefix(pattern, "POST ")] {
		problem.Of(fault.Forbidden.Errorf("node %s does not tell a worker that: ask a signing node, or use an API token", n.cluster.NameOf(n.Self()))).Write(w)
		return
	}
	n.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), workerKey{}, caller)))
}

// WorkerOf returns the worker whose call ctx belongs to, or zero if the caller is not a worker.
func WorkerOf(ctx context.Context) name.ID {
	worker, _ := ctx.Value(workerKey{}).(name.ID)
	return worker
}

// AnsweringSigningNode returns the first signing node that has been answering, or zero if there is none.
func (n *Network) AnsweringSigningNode() name.ID {
	if all := n.signingNodes(); len(all) > 0 && n.cluster.Answers(all[0]) {
		return all[0]
	}
	return 0
}

// signingNodes returns the signing nodes by name, but first those that have been answering.
func (n *Network) signingNodes() []name.ID {
	var answering, silent []name.ID
	for _, node := range n.catalog.Nodes() {
		switch {
		case node.Worker:
		case n.cluster.Answers(node.ID):
			answering = append(answering, node.ID)
		default:
			silent = append(silent, node.ID)
		}
	}
	return append(answering, silent...)
}

// CallSigningNode asks one signing node after another, until one is available. The call must be safe
// to repeat. If ctx is that of a signing node's call, that node is asked first.
func (m Method[Q, A]) CallSigningNode(ctx context.Context, q Q) (a A, _ error) {
	last := errors.New("the cluster has none")
	nodes := m.network.signingNodes()
	if caller, _ := ctx.Value(signerKey{}).(name.ID); slices.Contains(nodes, caller) {
		nodes = append([]name.ID{caller}, slices.DeleteFunc(nodes, func(id name.ID) bool { return id == caller })...)
	}
	for _, node := range nodes {
		a, last = m.Call(ctx, node, q)
		if fault.KindOf(last) != fault.Unavailable {
			return a, last
		}
	}
	return a, fault.Unavailable.Errorf("this node is a worker, and needs a signing node for that: %w", last)
}
