package membership

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	reportEvery = time.Second
	// acknowledgePatience outlasts a default lease, so that a node that has died is waited out.
	acknowledgePatience = 30 * time.Second
)

// Capability is something that a node can do for an instance.
type Capability string

// The capabilities. A node also has that of its [Platform].
const (
	Containers  Capability = "containers"
	MemoryLimit Capability = "memory-limit"
	CPULimit    Capability = "cpu-limit"
	PidsLimit   Capability = "pids-limit"
)

// Platform returns the capability of running what was built for a system and a processor.
func Platform(os, arch string) Capability { return Capability(os + "/" + arch) }

// Report is what a node says of itself. It is never stored.
type Report struct {
	Version      string           `json:"version"`
	Revision     catalog.Revision `json:"revision"` // that its routes reflect
	FreeMemory   int64            `json:"free_memory"`
	Capabilities []Capability     `json:"capabilities"`
}

// question asks for a report, which is held back a while for the catalog to reach a revision.
type question struct {
	Await catalog.Revision `json:"await,omitzero"`
}

func (c *Cluster) report() Report {
	r := Report{Version: c.cfg.Version, Revision: c.cfg.Catalog.Revision(), FreeMemory: memory.Read().Available}
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	r.Capabilities = c.view.own
	return r
}

// answer returns a report, at the latest after reportEvery.
func (c *Cluster) answer(ctx context.Context, q question) Report {
	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	_ = c.cfg.Catalog.Await(ctx, q.Await) // The report says how far it has come.
	return c.report()
}

func (c *Cluster) serveReports(ctx context.Context, peer net.Conn) {
	select {
	case <-c.view.knowsOwn: // A report before then would say that it can do nothing.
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

// interview asks a peer the same question on one connection, until more reports false or something fails.
func (c *Cluster) interview(ctx context.Context, node name.ID, q question, more func(Report) bool) error {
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
		if !more(r) {
			return nil
		}
	}
}

// followReports returns once either node has been removed, or ctx has ended.
func (c *Cluster) followReports(ctx context.Context, node name.ID) {
	defer c.view.forget(node)
	for c.isPeer(node) {
		answered := false
		err := c.interview(ctx, node, question{}, func(Report) bool { answered = true; return wait.For(ctx, reportEvery) == nil })
		if answered { // A connection that merely ends, as at an upgrade, is made again at once.
			continue
		}
		c.view.note(node, Report{}, err)
		if wait.For(ctx, reportEvery/2) != nil {
			return
		}
	}
}

// AwaitAcknowledged returns once every live node, this one included, reports that
// revision or a later. If ctx ends or 30 s pass first, the error names those that have not.
func (c *Cluster) AwaitAcknowledged(ctx context.Context, r catalog.Revision) error {
	ctx, cancel := context.WithTimeout(ctx, acknowledgePatience)
	defer cancel()
	_ = c.cfg.Catalog.Await(ctx, r) // So that it knows who the members were. A failure shows below.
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

// awaitNode reports whether a node has reached a revision, or need not.
func (c *Cluster) awaitNode(ctx context.Context, node name.ID, r catalog.Revision) bool {
	if node == c.Self() {
		return c.cfg.Catalog.Revision() >= r
	}
	for c.isLive(node) {
		if c.interview(ctx, node, question{Await: r}, func(got Report) bool { return got.Revision < r && c.isLive(node) }) == nil {
			break
		}
		if wait.For(ctx, retryPause) != nil {
			return false
		}
	}
	return true
}
