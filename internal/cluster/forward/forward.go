// Package forward passes a visitor's request on to the node that owns its
// instance. So any node of a cluster can take any request.
package forward

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	dialTimeout = 2 * time.Second
	// redialPause keeps requests for a node that is down from retrying in a tight loop.
	redialPause = 100 * time.Millisecond
	// catchUp is how long a forwarded request waits for this node's catalog to be as new as the sender's.
	catchUp = 5 * time.Second
	// The peers are checked every surveyEvery. A peer's connections are closed when it cannot be
	// reached and has no lease, or when it has been unreachable for maxSilence.
	surveyEvery = 500 * time.Millisecond
	maxSilence  = 15 * time.Second
	// keepLink is how long an instance's own HTTP/2 link is kept after its last request began.
	keepLink = time.Minute
)

// Peers forwards requests to the other nodes. It implements [edge.Peers].
type Peers struct {
	catalog *catalog.Catalog
	cluster *membership.Cluster
	// retired reports whether this process has handed over, so that its successor does the forwarding.
	retired func() bool

	mu    sync.RWMutex // guards peers
	peers map[name.ID]*peer

	departures departures
}

// New returns a forwarder to a cluster's other nodes.
func New(c *catalog.Catalog, members *membership.Cluster, retired func() bool) *Peers {
	return &Peers{catalog: c, cluster: members, retired: retired, peers: make(map[name.ID]*peer)}
}

// peer holds the connections to one node, until they are cut.
type peer struct {
	cfg   proxy.Config
	http1 link
	open  context.Context
	cut   context.CancelFunc
	heard time.Time // when the node last answered; only Run uses this

	mu  sync.Mutex // guards h2c
	h2c map[name.Instance]usedLink
}

type usedLink struct {
	link
	at time.Time
}

// h2cLink returns an instance's own link to the peer. The streams of an HTTP/2
// connection share one flow-control window. On a shared connection, one instance's
// unread request bodies would block every other instance's requests.
func (p *peer) h2cLink(n name.Instance) link {
	p.mu.Lock()
	defer p.mu.Unlock()
	used, known := p.h2c[n]
	if !known {
		cfg := p.cfg
		cfg.Protocol = manifest.H2C
		used.link = link{proxy.NewUpstream(cfg)}
	}
	used.at = time.Now()
	p.h2c[n] = used
	return used.link
}

// forgetUnused drops the links that have not been used lately. Their
// connections close by themselves once they are idle.
func (p *peer) forgetUnused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.h2c, func(_ name.Instance, used usedLink) bool { return time.Since(used.at) > keepLink })
}

// link leads requests to another node. It is a [proxy.Pass] that counts
// nothing, because the owner's gate counts every request.
type link struct{ upstream *proxy.Upstream }

func (w link) Target() *proxy.Upstream { return w.upstream }
func (link) Sent()                     {}
func (link) Stream(func())             {}

// Route implements [edge.Peers].
func (p *Peers) Route(n name.Instance) (_ proxy.Pass, route string) {
	revision := p.catalog.Revision() // Read the revision first. It may then be older than the record below, but never newer.
	r, ok := p.catalog.Resolve(n)
	if !ok || r.Node == p.cluster.Self() || p.retired() {
		return nil, ""
	}
	to, route := p.peer(r.Node), fmt.Sprintf("%s %d %d", n, r.Epoch, revision)
	if r.Release.Manifest.Protocol == manifest.H2C {
		return to.h2cLink(n), route
	}
	return to.http1, route
}

// Agree implements [edge.Peers]. It decides whether to handle a request that another node has forwarded. The
// owner always does, even if its catalog is behind because it is cut off from etcd. Any other node forwards the
// request again only if it knows a later epoch than the sender, so no request goes in a circle.
func (p *Peers) Agree(ctx context.Context, route string, lookUp func() (name.Instance, bool)) bool {
	var meant name.Instance
	var epoch uint64
	var revision catalog.Revision
	if _, err := fmt.Sscan(route, &meant, &epoch, &revision); err != nil {
		return false
	}
	for deadline := time.Now().Add(catchUp); ; {
		seen := p.catalog.Revision()
		n, known := lookUp()
		r, exists := p.catalog.Resolve(meant)
		switch {
		case known && n == meant && exists && (r.Epoch > epoch || r.Epoch == epoch && r.Node == p.cluster.Self()):
			return true
		case seen > revision && !known:
			return true // The visitor is told that there is no such host.
		case seen > revision && n == meant && r.Node != p.cluster.Self() && r.Epoch == 0:
			return true // The instance was removed, and made again on another node.
		case seen > revision && n != meant:
			return false
		}
		waiting, cancel := context.WithDeadline(ctx, deadline)
		err := p.catalog.Await(waiting, seen+1)
		cancel()
		if err != nil {
			return false
		}
	}
}

func (p *Peers) peer(id name.ID) *peer {
	p.mu.RLock()
	known := p.peers[id]
	p.mu.RUnlock()
	if known != nil {
		return known
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.peers[id] == nil {
		to := &peer{heard: time.Now(), h2c: make(map[name.Instance]usedLink)}
		to.open, to.cut = context.WithCancel(context.Background())
		to.cfg = proxy.Config{Remote: true, Dial: func(ctx context.Context) (net.Conn, error) { return p.dial(ctx, id, to) }, Unreachable: func() {}}
		to.http1 = link{proxy.NewUpstream(to.cfg)}
		p.peers[id] = to
	}
	return p.peers[id]
}

func (p *Peers) dial(ctx context.Context, id name.ID, to *peer) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(to.open, cancel)()
	conn, err := p.cluster.Dial(ctx, id, membership.Edge)
	if err != nil {
		select {
		case <-ctx.Done():
		case <-time.After(redialPause):
		}
		return nil, err
	}
	t := &peerConn{Conn: conn}
	// Close the socket itself. Closing TLS would wait for the peer.
	t.stop = context.AfterFunc(to.open, func() { _ = proxy.Bottom(conn).Close() })
	return t, nil
}

// peerConn is a connection that is closed when its peer is cut.
type peerConn struct {
	net.Conn
	stop func() bool
}

func (t *peerConn) Close() error {
	t.stop()
	return t.Conn.Close()
}

func (t *peerConn) NetConn() net.Conn { return t.Conn }

func (t *peerConn) CloseWrite() error {
	if half, ok := t.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return t.Close()
}

// Run closes the connections to nodes that have stopped answering, so that no
// request waits on one for ever. It returns when ctx ends.
func (p *Peers) Run(ctx context.Context) {
	for tick := time.Tick(surveyEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			p.survey()
			p.departures.expire()
		}
	}
}

func (p *Peers) survey() {
	members := p.cluster.Members()
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, to := range p.peers {
		to.forgetUnused()
		at := slices.IndexFunc(members, func(m membership.Member) bool { return m.ID == id })
		if at >= 0 && members[at].Reachable {
			to.heard = time.Now()
		} else if at < 0 || !members[at].Live && time.Since(to.heard) > dialTimeout || time.Since(to.heard) > maxSilence {
			to.cut()
			delete(p.peers, id)
		}
	}
}
