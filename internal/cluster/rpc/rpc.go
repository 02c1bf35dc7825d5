// Package rpc carries calls between the nodes of a cluster, as HTTP inside their mutual TLS.
//
// Each request and answer says which revision of the catalog its sender has, and the receiver waits until it
// has that revision too. So a node never answers from an older catalog than the one that led to the question.
package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// Prefix begins the path of every call.
const Prefix = "/peer"

const (
	revisionHeader = "Torpor-Revision"
	// catchUp is how long either side waits for the other's revision.
	catchUp = 2 * time.Second
	// A node that has been answering is dialled for up to dialTimeout, which outlasts
	// an upgrade of that node. Any other node gets one short try.
	dialTimeout = 3 * time.Second
	shortTry    = 500 * time.Millisecond
	redialPause = 50 * time.Millisecond
	// silenceCheck is how often a call in progress checks that its node still answers.
	silenceCheck = time.Second
)

// ErrSilent means that a node did not answer, or could not because its catalog
// is behind. The node may still have carried out the call.
var ErrSilent = errors.New("does not answer")

// Network is one node's end of the calls. It serves them as an [http.Handler] that trusts
// every caller but a worker (callers.go). So other nodes must reach it only through [Identify].
type Network struct {
	cluster    Members // nil on a node that stands alone
	catalog    *catalog.Catalog
	mux        http.ServeMux
	forWorkers map[string]bool // the paths that workers may call; not changed once the network serves
}

// New returns a node's end of the calls. On a node that stands alone members is
// nil, and the node can call only itself.
func New(c *catalog.Catalog, members *membership.Cluster) *Network {
	if members == nil {
		return Among(c, nil)
	}
	return Among(c, members)
}

// Members is the part of [membership.Cluster] that knows the other nodes and reaches them.
type Members interface {
	Self() name.ID
	NameOf(name.ID) string
	Answers(name.ID) bool
	Trouble() error
	Dial(context.Context, name.ID, membership.Service) (net.Conn, error)
}

// Among is [New] for any implementation of [Members].
func Among(c *catalog.Catalog, members Members) *Network {
	return &Network{cluster: members, catalog: c, forWorkers: make(map[string]bool)}
}

// Self returns the id by which the catalog names this node as an owner.
func (n *Network) Self() name.ID {
	if n == nil || n.cluster == nil {
		return 0
	}
	return n.cluster.Self()
}

// Mount has h serve the requests that other nodes make with [Network.Send] for a path, or for anything below
// it. If this node cannot catch up with the sender's catalog it still serves them, as it would serve a user.
// Workers' requests reach h too, so h must check [WorkerOf].
func (n *Network) Mount(path string, h http.Handler) {
	n.forWorkers[Prefix+path] = true
	n.mux.Handle(Prefix+path, http.StripPrefix(Prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.catchUpWith(r.Context(), r.Header)
		h.ServeHTTP(w, r)
	})))
}

func (n *Network) stamp(h http.Header) {
	h.Set(revisionHeader, strconv.FormatInt(int64(n.catalog.Revision()), 10))
}

// catchUpWith waits briefly for the catalog to reach the revision in the other
// side's header, and reports whether it has.
func (n *Network) catchUpWith(ctx context.Context, h http.Header) bool {
	revision, _ := strconv.ParseInt(h.Get(revisionHeader), 10, 64) // Without the header there is nothing to wait for.
	if n.catalog.Revision() >= catalog.Revision(revision) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, catchUp)
	defer cancel()
	return n.cluster != nil && n.cluster.Trouble() == nil && n.catalog.Await(ctx, catalog.Revision(revision)) == nil
}

// Send sends a request to another node, on a new connection. It gives up if that node
// stops answering heartbeats. The URL needs only a path and a query.
func (n *Network) Send(node name.ID, r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	go n.endWithSilence(ctx, node, cancel)
	trailer := r.Trailer // Its values arrive only after the body, so it must not be copied.
	r = r.Clone(ctx)
	r.Trailer = trailer
	r.URL.Scheme = "http"
	r.URL.Host = "node"
	r.URL.Path = Prefix + r.URL.Path
	r.URL.RawPath = ""
	n.stamp(r.Header)
	transport := http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return n.dial(ctx, node) },
		DisableKeepAlives: true, DisableCompression: true,
	}
	resp, err := transport.RoundTrip(r)
	if err != nil {
		defer cancel(nil)
		return nil, n.explain(ctx, node, err)
	}
	resp.Body = &body{ReadCloser: resp.Body, end: cancel, explain: func(err error) error { return n.explain(ctx, node, err) }}
	return resp, nil
}

// explain returns why an exchange has failed.
func (n *Network) explain(ctx context.Context, node name.ID, err error) error {
	if errors.Is(err, membership.ErrRemoved) {
		return membership.ErrRemoved
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, ErrSilent) {
		return cause
	}
	return fault.Unavailable.Errorf("node %s %w", n.cluster.NameOf(node), ErrSilent)
}

func (n *Network) dial(ctx context.Context, node name.ID) (net.Conn, error) {
	timeout := shortTry
	if n.cluster.Answers(node) {
		timeout = dialTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		conn, err := n.cluster.Dial(ctx, node, membership.API)
		if err == nil || !n.cluster.Answers(node) {
			return conn, err
		}
		if wait.For(ctx, redialPause) != nil {
			return nil, err
		}
	}
}

func (n *Network) endWithSilence(ctx context.Context, node name.ID, end context.CancelCauseFunc) {
	// One miss is not enough. A node that is being upgraded finishes its calls, but
	// misses heartbeats for a moment.
	for ticks, misses := time.Tick(silenceCheck), 0; misses < 2; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		misses++
		if n.cluster.Answers(node) {
			misses = 0
		}
	}
	end(ErrSilent)
}

// body ends its call when it is closed.
type body struct {
	io.ReadCloser
	end     context.CancelCauseFunc
	explain func(error) error
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *body) Close() error {
	defer b.end(nil)
	return b.ReadCloser.Close()
}
