// Package membership makes a node part of a cluster. It knows which other nodes there are and whether they are
// alive (members.go), connects to them with mutual TLS (tls.go), renews this node's lease in etcd (lease.go),
// and lets new nodes join (invite.go, join.go). Which node runs which instance is the concern of package
// ownership.
package membership

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// exchangeTimeout bounds a handshake, and each exchange with a peer.
	exchangeTimeout = 5 * time.Second
	// retryPause is the wait before a failed call is tried again.
	retryPause = 100 * time.Millisecond
)

// ErrRemoved is the error of a node whose own record has been deleted from the catalog.
var ErrRemoved = fault.Conflict.Errorf("this node has been removed from its cluster, so it serves no peers and takes no changes: " +
	"stop it, and to bring the machine back use `torpor node join` with an empty --state")

// Config holds what a [Cluster] works with.
type Config struct {
	// Self is the record that this node's settings call for. If its Name is empty,
	// the node keeps its present name.
	Self    catalog.Node
	Key     ed25519.PrivateKey
	Lease   time.Duration
	Version string

	Catalog *catalog.Catalog
	Etcd    *etcd.Client
	Trouble func() error // returns why Catalog is not following Etcd, or nil
	Store   Store
	// Capabilities returns what this node can run. It may be slow, and is called only now and then.
	Capabilities func(context.Context) []Capability
	// Welcome returns what a joining node needs, besides the catalog.
	Welcome func(*catalog.Node) (Welcome, error)
	Log     *slog.Logger
}

// Store is the part of [cached.Store] that depends on what the other nodes report.
type Store interface {
	BeginSigning(context.Context) error
	Repair()
}

// Cluster is this node's membership of a cluster. A node that stands alone has none.
type Cluster struct {
	cfg         Config
	certificate tls.Certificate
	listeners   map[Service]*listener // never changed
	conns       conns
	lease       lease
	view        view

	changed      chan struct{}
	nodesChanged chan struct{}
}

// New returns a Cluster without contacting anything. The caller must run [Cluster.Run] and [Cluster.KeepLease].
func New(cfg Config) (*Cluster, error) {
	certificate, err := selfSigned(cfg.Key)
	if err != nil {
		return nil, err
	}
	c := &Cluster{cfg: cfg, certificate: certificate, changed: make(chan struct{}, 1), nodesChanged: make(chan struct{}, 1)}
	c.listeners = map[Service]*listener{Edge: newListener(Edge), API: newListener(API)}
	c.conns.open, c.view.heard = make(map[*conn]bool), make(map[name.ID]heard)
	c.view.knowsOwn, c.view.noted = make(chan struct{}), make(chan struct{}, 1)
	return c, nil
}

// Run serves peers on l and keeps track of them, until ctx ends. It then closes l, which the caller may also
// close earlier. Connections that [Cluster.Dial] or a [Cluster.Listener] returned stay open, and Dial keeps
// working.
func (c *Cluster) Run(ctx context.Context, l net.Listener) {
	defer c.lease.retired.Store(true)
	var all sync.WaitGroup
	all.Go(func() { c.accept(ctx, l) })
	all.Go(func() { c.followLeases(ctx) })
	all.Go(func() { c.followMembers(ctx) })
	all.Go(func() { c.followCapabilities(ctx) })
	all.Go(func() { c.updateRecord(ctx) })
	all.Go(func() { c.signWhenAllCan(ctx) })
	all.Wait()
}

// Apply takes note of a change to the catalog. It does not block.
func (c *Cluster) Apply(change catalog.Change) {
	if change.Nodes {
		c.conns.closeUnless(c.isPeer)
		wait.Notify(c.nodesChanged)
		wait.Notify(c.changed)
	}
}

// Self returns this node's id.
func (c *Cluster) Self() name.ID { return c.cfg.Self.ID }

// Removed reports whether this node's record has been deleted.
func (c *Cluster) Removed() bool { return c.cfg.Catalog.Node(c.Self()) == nil }

// Trouble returns why this node cannot change the catalog now, or nil.
func (c *Cluster) Trouble() error {
	if c.Removed() {
		return ErrRemoved
	}
	return c.cfg.Trouble()
}

// Changed returns a channel that receives a value after a change to [Cluster.Leased], to any
// member's Live, or to any member's record. Only one goroutine may receive from it.
func (c *Cluster) Changed() <-chan struct{} { return c.changed }

// Records is a small key-value store that all nodes share, outside the catalog. A
// write whose outcome is not known fails with [catalog.ErrUnknown].
type Records interface {
	// Get reads a key. For an absent key it returns a nil value and revision zero.
	Get(ctx context.Context, key string) ([]byte, catalog.Revision, error)
	// Put writes a key if it is still at ifRevision, and returns its new revision.
	// Otherwise it returns [catalog.ErrStale].
	Put(ctx context.Context, key string, value []byte, ifRevision catalog.Revision) (catalog.Revision, error)
	Delete(ctx context.Context, key string) error
}

// Records returns the cluster's records.
func (c *Cluster) Records() Records { return c.cfg.Etcd.Records() }
