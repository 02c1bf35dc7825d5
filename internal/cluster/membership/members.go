package membership

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// capabilitiesEvery is how often a node checks again what it can run.
	capabilitiesEvery = 30 * time.Second
	// firstReportTimeout is how long a node that is starting waits for a silent peer's first report.
	firstReportTimeout = 2 * time.Second
)

// Member is a node as this one sees it.
type Member struct {
	*catalog.Node
	// Live means that the node may be counting on a lease, as far as this node knows. See [Liveness].
	Live      bool
	Reachable bool   // the node answered when it was last asked
	Report    Report // the node's latest report; zero if there has been none
}

// view is what this node has learned about the members.
type view struct {
	knowsOwn chan struct{} // closed once own has been set
	noted    chan struct{} // has a value after heard has changed

	liveness Liveness

	mu    sync.Mutex // guards the fields below
	heard map[name.ID]heard
	own   []Capability
}

type heard struct {
	report    Report
	reachable bool
}

// AwaitView waits until [Cluster.Members] is meaningful: this node knows its own capabilities, and has
// asked each peer for a report. Only one goroutine may call it, while [Cluster.Run] runs.
func (c *Cluster) AwaitView(ctx context.Context) {
	silent := time.After(firstReportTimeout)
	select {
	case <-c.view.knowsOwn:
	case <-ctx.Done():
	}
	for slices.ContainsFunc(c.cfg.Catalog.Nodes(), c.isUnasked) {
		select {
		case <-c.view.noted:
		case <-silent:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (c *Cluster) isUnasked(node *catalog.Node) bool {
	peer := node.ID != c.Self() && c.isPeer(node.ID)
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	_, asked := c.view.heard[node.ID]
	return peer && !asked
}

// Members returns the nodes sorted by name, including this one. It makes no network call.
func (c *Cluster) Members() []Member {
	nodes, own := c.cfg.Catalog.Nodes(), c.report()
	members := make([]Member, len(nodes))
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	for n, node := range nodes {
		h := c.view.heard[node.ID]
		if node.ID == c.Self() {
			h = heard{report: own, reachable: true}
		}
		members[n] = Member{Node: node, Live: c.view.liveness.IsLive(node.ID), Reachable: h.reachable, Report: h.report}
	}
	return members
}

// isLive reports whether a node is a member that is not lost.
func (c *Cluster) isLive(node name.ID) bool {
	return c.cfg.Catalog.Node(node) != nil && c.view.liveness.IsLive(node)
}

// note stores a peer's report. With an error it marks the peer unreachable, and keeps the previous report.
func (v *view) note(node name.ID, r Report, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	// Two reports may arrive out of order.
	if before := v.heard[node]; err != nil || before.reachable && r.Revision < before.report.Revision {
		r = before.report
	}
	v.heard[node] = heard{report: r, reachable: err == nil}
	wait.Notify(v.noted)
}

func (v *view) forget(node name.ID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.heard, node)
}

// followLeases tracks which nodes have leases. While etcd is unreachable it keeps its
// last view, and logs nothing, because the catalog's store reports that.
func (c *Cluster) followLeases(ctx context.Context) {
	for again := true; again; again = wait.For(ctx, 5*retryPause) == nil {
		_ = c.cfg.Etcd.WatchLeases(ctx, func(leases map[name.ID]etcd.LeaseState) {
			c.view.liveness.Observe(leases, func() { wait.Notify(c.changed) })
		})
	}
}

// followMembers runs a goroutine for each peer, which asks that peer for reports.
func (c *Cluster) followMembers(ctx context.Context) {
	var askers sync.WaitGroup
	defer askers.Wait()
	for asked := make(map[name.ID]bool); !c.Removed(); {
		for _, node := range c.cfg.Catalog.Nodes() {
			if node.ID != c.Self() && !asked[node.ID] {
				asked[node.ID] = true
				askers.Go(func() { c.followReports(ctx, node.ID) })
			}
		}
		select {
		case <-c.nodesChanged:
		case <-ctx.Done():
			return
		}
	}
	c.cfg.Log.Error(ErrRemoved.Error())
}

func (c *Cluster) followCapabilities(ctx context.Context) {
	c.view.setOwn(c.cfg.Capabilities(ctx))
	close(c.view.knowsOwn)
	for wait.For(ctx, capabilitiesEvery) == nil {
		c.view.setOwn(c.cfg.Capabilities(ctx))
	}
}

func (v *view) setOwn(own []Capability) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.own = own
}

// Answers reports whether a node answered when it was last asked.
func (c *Cluster) Answers(node name.ID) bool {
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	return node == c.Self() || c.view.heard[node].reachable
}

// NameOf returns a node's name. For a node that has been removed, it returns the id.
func (c *Cluster) NameOf(node name.ID) string {
	if record := c.cfg.Catalog.Node(node); record != nil {
		return string(record.Name)
	}
	return node.String()
}
