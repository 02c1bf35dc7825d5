// Package rpc carries calls between the nodes of a cluster, as HTTP within their mutual TLS.
//
// Each side says which revision of the catalog it has, and the other waits for that.
// So a node never answers from an older catalog than the one that the question came from.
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
	// A node that has been answering gets dialPatience, which outlasts an upgrade. Any other gets one short try.
	dialPatience = 3 * time.Second
	shortTry     = 500 * time.Millisecond
	redialPause  = 50 * time.Millisecond
	// silenceCheck is how often a call under way looks whether its node still answers.
	silenceCheck = time.Second
)

// ErrSilent means that a node did not answer, or could not for want of the catalog. It may have acted all the same.
var ErrSilent = errors.New("does not answer")

// Network is one node's end of the calls. It serves them as an [http.Handler], which trusts its callers.
type Network struct {
	cluster *membership.Cluster
	catalog *catalog.Catalog
	mux     http.ServeMux
}

// New returns a node's end. For one that stands alone members is nil, and it can call only itself.
func New(c *catalog.Catalog, members *membership.Cluster) *Network {
	return &Network{cluster: members, catalog: c}
}

// Self returns the id by which the catalog names this node as an owner.
func (n *Network) Self() name.ID {
	if n == nil || n.cluster == nil {
		return 0
	}
	return n.cluster.Self()
}

func (n *Network) ServeHTTP(w http.ResponseWriter, r *http.Request) { n.mux.ServeHTTP(w, r) }

// Mount has h serve the requests that [Network.Send] brings for a path and all below
// it. A node that cannot catch up serves them all the same, as it would its own.
func (n *Network) Mount(path string, h http.Handler) {
	n.mux.Handle(Prefix+path, http.StripPrefix(Prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.catchUpWith(r.Context(), r.Header)
		h.ServeHTTP(w, r)
	})))
}

func (n *Network) stamp(h http.Header) {
	h.Set(revisionHeader, strconv.FormatInt(int64(n.catalog.Revision()), 10))
}

// catchUpWith reports whether the catalog has come as far as the other side's.
func (n *Network) catchUpWith(ctx context.Context, h http.Header) bool {
	revision, _ := strconv.ParseInt(h.Get(revisionHeader), 10, 64) // With none there is nothing to wait for.
	if n.catalog.Revision() >= catalog.Revision(revision) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, catchUp)
	defer cancel()
	return n.cluster != nil && n.cluster.Trouble() == nil && n.catalog.Await(ctx, catalog.Revision(revision)) == nil
}

// Send makes a request of another node, on a connection of its own, and gives up
// if that falls silent. The URL needs only a path and a query.
func (n *Network) Send(node name.ID, r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	go n.endWithSilence(ctx, node, cancel)
	r = r.Clone(ctx)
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
	patience := shortTry
	if n.cluster.Answers(node) {
		patience = dialPatience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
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
	// One look is not enough: a node that is being upgraded serves out its calls, and is deaf for a moment.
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
