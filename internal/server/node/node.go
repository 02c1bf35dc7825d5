// Package node builds one node from all of its parts, and runs it. It is the only package
// that chooses implementations, such as SQLite or etcd for the catalog.
//
// [Open] lists the steps of start-up in order. run.go starts the goroutines and shuts them down. upgrade.go,
// handoff.go and succeed.go replace the process while apps run, and restart.go does the same through a file.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/control"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/supervise/budget"
	"github.com/torpor-host/torpor/internal/supervise/launcher"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// Node is a node that has opened its state and its listeners.
type Node struct {
	cfg     Config
	closers []io.Closer // in the order in which they were opened

	sockets         upgrade.Sockets
	state           *statedir.State
	handoff         map[name.ID]lifecycle.HandoffState // from a process that exited for a restart; nil once the supervisor has it
	ingress         ingressParts
	apis            apiParts
	membership      clusterParts
	owning          ownershipParts
	monitoring      monitoringParts
	recovering      recoveryParts
	appSocket       string
	containerSocket string // the path of the control socket for containers
	timers          *timers.Service
	site            route.Site
	store           *sqlite.Store
	catalog         *catalog.Catalog
	cluster         *membership.Cluster // nil on a node that stands alone
	journal         *journal.Journal
	logs            *logs.Store
	routes          *route.Table
	processes       *process.Runner
	containers      *docker.Runner
	workspace       *workspace.Workspace
	bucket          bucket.Bucket
	data            *datadir.Service
	releaseCache    *releasecache.Cache // nil if the bucket is in the state directory
	connections     *tcp.Server
	ports           *tcp.Publisher
	budget          *budget.Budget
	launcher        *launcher.Launcher
	supervisor      *supervisor.Supervisor
	relay           *upgrade.Relay
	control         *control.Control

	supervising chan struct{} // closed once supervisor is set
	wired       chan struct{} // closed once control is set too
	tidied      chan struct{} // closed once the node takes commands
	stopping    chan struct{} // closed once the node has begun to shut down or hand over
	upgrades    chan upgradeRequest
	upgrading   sync.Mutex // held during an upgrade
}

// Open locks the state, opens the listeners, and adopts the launches that the previous
// process left. If it succeeds, the caller must call [Node.Run].
func Open(ctx context.Context, cfg Config) (*Node, error) {
	if err := cfg.checkCluster(); err != nil {
		return nil, err
	}
	n := &Node{
		cfg:         cfg,
		supervising: make(chan struct{}), wired: make(chan struct{}), tidied: make(chan struct{}),
		stopping: make(chan struct{}), upgrades: make(chan upgradeRequest),
	}
	// The supervisor comes after every step that can fail, because it is the first part that acts on apps.
	for _, step := range []func(context.Context) error{
		n.openState, n.openReserve, n.listenForVisitors, n.listenForCalls, n.listenForPeers, n.enterCluster, n.takeHandoff, n.openStores, n.openCluster,
		n.openCertificates, n.loadOwnedInstances, n.openLogs, n.openRuntime, n.openData, n.openReleaseCache, n.openOwnership, n.openMonitoring, n.supervise, n.openEdge,
	} {
		if err := step(ctx); err != nil {
			if cfg.Predecessor != nil { // The old process will start another successor, which needs the socket.
				n.forget(n.apis.removeAppSocket)
			}
			return nil, errors.Join(err, n.close())
		}
	}
	n.sockets.CloseSpare() // Close the old process's listeners that the settings no longer ask for.
	n.announce()
	if cfg.Predecessor == nil { // After an upgrade requests are waiting, so this is done later.
		debug.FreeOSMemory() // Loading the state makes as much garbage as it keeps.
	}
	return n, nil
}

// Control returns the node's use cases, which the API calls.
func (n *Node) Control() *control.Control { return n.control }

// Journal returns the node's journal, which is open until Run returns.
func (n *Node) Journal() *journal.Journal { return n.journal }

// Warnings returns a sentence for each promise that the node cannot keep on
// this machine, or with these settings.
func (n *Node) Warnings() []string {
	all := n.processes.Warnings()
	if n.apis.warning != "" {
		all = append(all, n.apis.warning)
	}
	if errors.Is(n.state.Root.CanSign(), keys.ErrNoRoot) {
		all = append(all, "private/root.key is missing, so what is deployed runs, but nothing can be shipped, promoted or retried")
	}
	switch own := n.state.Recovery(); {
	case own.Drill:
		all = append(all, "this node is a drill: it only reads the bucket, and fires no timers or webhooks")
	case n.recovering.uploader != nil && !own.Exported:
		all = append(all, "the bucket can bring this node back only with its recovery key: run `torpor keys export-recovery`, and keep that elsewhere")
	}
	return all
}

// HandedOver reports whether another process has taken over, or is about to.
func (n *Node) HandedOver() bool { return n.supervisor.HandedOver() }

type cleanup struct{ do func() }

func (c *cleanup) Close() error { c.do(); return nil }

// keep adds c to what the node closes at its end, unless err says that opening c failed. It returns err.
func (n *Node) keep(c io.Closer, err error) error {
	if err == nil {
		n.closers = append(n.closers, c)
	}
	return err
}

// forget undoes keep.
func (n *Node) forget(closers ...io.Closer) {
	n.closers = slices.DeleteFunc(n.closers, func(c io.Closer) bool { return slices.Contains(closers, c) })
}

// closeEarly closes some of what the node keeps, ahead of the rest.
func (n *Node) closeEarly(closers ...io.Closer) (err error) {
	n.forget(closers...)
	for _, c := range closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

func (n *Node) close() (err error) {
	for _, c := range slices.Backward(n.closers) {
		if failure := c.Close(); !errors.Is(failure, net.ErrClosed) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (n *Node) openState(ctx context.Context) (err error) {
	if n.cfg.Predecessor != nil {
		n.state, err = n.succeed(ctx)
	} else {
		n.state, err = statedir.Open(ctx, n.cfg.State)
	}
	if n.keep(n.state, err) == nil && n.cfg.isolates() {
		return n.state.AllowEntry()
	}
	return err
}

// openReserve frees some of the disk reserve if the disk is full, so that the
// node can start. Otherwise it fills the reserve.
func (n *Node) openReserve(context.Context) error {
	room := n.state.Reserve()
	room.FreeIfFull()
	room.Fill()
	ctx, cancel := context.WithCancel(context.Background())
	var refilling sync.WaitGroup
	refilling.Go(func() { room.Refill(ctx) })
	return n.keep(&cleanup{do: func() { cancel(); refilling.Wait() }}, nil)
}

func (n *Node) openStores(ctx context.Context) error {
	var err error
	if n.journal, err = journal.Open(ctx, n.state.Journal(), n.cfg.Events, n.cfg.Log); n.keep(n.journal, err) != nil {
		return err
	}
	trust := catalog.Trust{Root: n.state.Root, Sealer: n.state.Keys, Log: n.cfg.Log}
	if trust.Seen, err = n.journal.AppRollouts(ctx); err != nil {
		return fmt.Errorf("%s: %w", n.state.Journal(), err)
	}
	if n.store, err = sqlite.Open(ctx, n.state.Catalog()); n.keep(n.store, err) != nil {
		return err
	}
	if err := n.adoptKeys(ctx); err != nil {
		return fmt.Errorf("%s: %w", n.state.Catalog(), err)
	}
	store, err := n.catalogStore()
	if err != nil {
		return err
	}
	if n.catalog, err = catalog.Open(ctx, store, trust); err != nil {
		return fmt.Errorf("%s: %w", n.state.Catalog(), err)
	}
	if err := n.receiveKeys(); err != nil {
		return err
	}
	n.routes, err = route.NewTable(n.site, n.catalog)
	return err
}

func (n *Node) openLogs(context.Context) (err error) {
	n.logs, err = logs.Open(n.state.Logs(), n.cfg.Logs)
	return n.keep(n.logs, err)
}
