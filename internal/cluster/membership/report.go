package membership

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/cached"
	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	reportEvery = time.Second
	// acknowledgeTimeout is longer than a default lease, so that the wait for a
	// node which has died ends when its lease lapses.
	acknowledgeTimeout = 30 * time.Second
)

// Capability is something that a node can do for an instance.
type Capability string

// The capabilities. A node's [Platform] is one too.
const (
	Containers  Capability = "containers"
	MemoryLimit Capability = "memory-limit"
	CPULimit    Capability = "cpu-limit"
	PidsLimit   Capability = "pids-limit"
)

// Platform returns the capability of running what was built for a system and a processor.
func Platform(os, arch string) Capability { return Capability(os + "/" + arch) }

// Report is what a node tells its peers about itself. It is never stored.
type Report struct {
	Version      string           `json:"version"`
	Revision     catalog.Revision `json:"revision"` // the revision of the catalog that the node's routes reflect
	FreeMemory   int64            `json:"free_memory"`
	Capabilities []Capability     `json:"capabilities"`
	// Signs says that the node's version signs and verifies the catalog, and Signed that the node's copy has a signature.
	Signs  bool `json:"signs,omitzero"`
	Signed bool `json:"signed,omitzero"`
	// Tampered says that the node cannot follow the catalog until a signing node repairs it.
	Tampered bool `json:"tampered,omitzero"`
}

// question asks a peer for its report. The peer delays its answer briefly, until its catalog has reached Await.
type question struct {
	Await catalog.Revision `json:"await,omitzero"`
}

func (c *Cluster) report() Report {
	r := Report{
		Version: c.cfg.Version, Revision: c.cfg.Catalog.Revision(), FreeMemory: memory.Read().Available,
		Signs: true, Signed: c.cfg.Catalog.Signed(),
	}
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	r.Capabilities = c.view.own
	return r
}

// answer returns a report, at the latest after reportEvery.
func (c *Cluster) answer(ctx context.Context, q question) Report {
	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	_ = c.cfg.Catalog.Await(ctx, q.Await) // If the catalog is still behind, the report shows that.
	r := c.report()
	r.Tampered = errors.Is(c.cfg.Trouble(), cached.ErrTampered)
	return r
}

func (c *Cluster) serveReports(ctx context.Context, peer net.Conn) {
	select {
	case <-c.view.knowsOwn: // An earlier report would say that this node can run nothing.
	case <-ctx.Done():
		return
	}
	for w := newWire(peer, maxMessage); ; {
		q, err := receive[question](w)
		if err != nil || send(w, c.answer(ctx, q)) != nil {
			return
		}
	}
}

// poll asks a peer the same question again and again on one connection, until
// more returns false or something fails.
func (c *Cluster) poll(ctx context.Context, node name.ID, q question, more func(Report) bool) error {
	peer, err := c.Dial(ctx, node, reports)
	if err != nil {
		return err
	}
	defer func() { _ = peer.Close() }()
	defer context.AfterFunc(ctx, func() { _ = peer.Close() })()
	for w := newWire(peer, maxMessage); ; {
		if err := send(w, q); err != nil {
			return err
		}
		r, err := receive[Report](w)
		if err != nil {
			return err
		}
		c.view.note(node, r, nil)
		if r.Tampered {
			c.cfg.Store.Repair()
		}
		if !more(r) {
			return nil
		}
	}
}

// followReports keeps asking a peer for reports, until either node has been removed or ctx has ended.
func (c *Cluster) followReports(ctx context.Context, node name.ID) {
	defer c.view.forget(node)
	for c.isPeer(node) {
		answered := false
		err := c.poll(ctx, node, question{}, func(Report) bool { answered = true; return wait.For(ctx, reportEvery) == nil })
		if answered { // If a connection that worked has ended, as at an upgrade, connect again at once.
			continue
		}
		c.view.note(node, Report{}, err)
		if wait.For(ctx, reportEvery/2) != nil {
			return
		}
	}
}

// AwaitAcknowledged waits until every live node, including this one, has reached a revision of the
// catalog. If ctx ends or 30 s pass first, the error names the nodes that have not.
func (c *Cluster) AwaitAcknowledged(ctx context.Context, r catalog.Revision) error {
	ctx, cancel := context.WithTimeout(ctx, acknowledgeTimeout)
	defer cancel()
	// This node must know the members at that revision. If it does not get there, the error below names it.
	_ = c.cfg.Catalog.Await(ctx, r)
	nodes := c.cfg.Catalog.Nodes()
	done := make([]bool, len(nodes))
	var all sync.WaitGroup
	for n, node := range nodes {
		all.Go(func() { done[n] = c.awaitNode(ctx, node.ID, r) })
	}
	all.Wait()
	var behind []string
	for n, node := range nodes {
		if !done[n] {
			behind = append(behind, string(node.Name))
		}
	}
	if len(behind) > 0 {
		return fault.Unavailable.Errorf("the change has not been acknowledged by %s; see `torpor node ls`", strings.Join(behind, ", "))
	}
	return nil
}

// awaitNode waits for a node to reach a revision. It returns true if the node has, or is no longer live.
func (c *Cluster) awaitNode(ctx context.Context, node name.ID, r catalog.Revision) bool {
	if node == c.Self() {
		return c.cfg.Catalog.Revision() >= r
	}
	for c.isLive(node) {
		if c.poll(ctx, node, question{Await: r}, func(got Report) bool { return got.Revision < r && c.isLive(node) }) == nil {
			break
		}
		if wait.For(ctx, retryPause) != nil {
			return false
		}
	}
	return true
}
