package fakenode

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/ingress/edge"
	"github.com/torpor-host/torpor/internal/ingress/ignore"
	"github.com/torpor-host/torpor/internal/ingress/static"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/api"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/appapi"
	"github.com/torpor-host/torpor/internal/server/console"
	"github.com/torpor-host/torpor/internal/server/control"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/supervise/launcher"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/supervise/needs"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

var site = route.Site{Domain: "localhost", Port: 8080}

// parts is one run of a node, wired as package node wires a node that stands alone.
type parts struct {
	t        *testing.T
	settings node.Config
	closers  []io.Closer // in the order in which they were opened

	alive context.Context // ends when the node crashes or has shut down
	crash context.CancelFunc
	wired chan struct{} // closed once control is set

	state      *statedir.State
	journal    *journal.Journal
	catalog    *catalog.Catalog
	routes     *route.Table
	logs       *logs.Store
	runner     nodeRunner
	workspace  *workspace.Workspace
	data       *datadir.Service
	meter      *meter.Meter
	timers     *timers.Service
	supervisor *supervisor.Supervisor
	ports      *tcp.Publisher
	control    *control.Control

	admins, bearers, apps, visitors *listener
	shutDown                        func()
}

func startParts(n *Node) *parts {
	n.t.Helper()
	p := &parts{t: n.t, settings: node.DefaultConfig(), wired: make(chan struct{})}
	p.settings.State = n.stateDir()
	p.settings.Log = slog.New(slog.NewTextHandler(&n.log, nil))
	p.settings.KeepReleases = cmp.Or(n.cfg.KeepReleases, p.settings.KeepReleases)
	p.alive, p.crash = context.WithCancel(context.Background())
	p.runner = nodeRunner{machine: n.machine, alive: p.alive}
	p.openStores()
	p.openData()
	p.serve(p.supervise(n.cfg))
	return p
}

func (p *parts) keep(c io.Closer, err error) {
	p.t.Helper()
	check.OK(p.t, err)
	p.closers = append(p.closers, c)
}

func (p *parts) owned() catalog.Part { return catalog.Part{Catalog: p.catalog} }

func (p *parts) openStores() {
	var err error
	p.state, err = statedir.Open(p.alive, p.settings.State)
	p.keep(p.state, err)
	p.journal, err = journal.Open(p.alive, p.state.Journal(), p.settings.Events, p.settings.Log)
	p.keep(p.journal, err)
	seen, err := p.journal.AppRollouts(p.alive)
	check.OK(p.t, err)
	store, err := sqlite.Open(p.alive, p.state.Catalog())
	p.keep(store, err)
	p.catalog, err = catalog.Open(p.alive, store, catalog.Trust{Root: p.state.Root, Seen: seen, Log: p.settings.Log})
	check.OK(p.t, err)
	p.routes, err = route.NewTable(site, p.catalog)
	check.OK(p.t, err)
	p.logs, err = logs.Open(p.state.Logs(), p.settings.Logs)
	p.keep(p.logs, err)
}

func (p *parts) openData() {
	var err error
	p.workspace, err = workspace.Open(workspace.Config{Dir: p.state.Apps(), Keys: p.state.Keys, Site: site, Path: "/bin"})
	check.OK(p.t, err)
	p.data = datadir.New(datadir.Config{
		Bucket: bucket.Dir(p.state.Bucket()), BucketIsDir: true, BucketOnNode: true, Snapshots: bucket.Dir(p.state.Snapshots()),
		Catalog: p.owned(), Journal: p.journal, Workspace: p.workspace, Runner: p.runner, Log: p.settings.Log,
		Lock: func(ctx context.Context, r catalog.Resolved) (datadir.Lock, error) {
			<-p.wired
			return p.supervisor.LockData(ctx, r, lifecycle.ByData)
		},
		InstanceRollout: func(id name.ID) rollout.InstanceState {
			<-p.wired
			state, _ := p.supervisor.InstanceRollout(id)
			return state
		},
	})
	check.OK(p.t, p.data.Load(p.alive))
}

type launcherData struct {
	*datadir.Launches
	*datadir.Snapshots
	*datadir.Restorer
	*datadir.Records
}

// acceptNothing keeps a real listener from accepting. Fake time stands still while a goroutine waits for the kernel.
func acceptNothing(ctx context.Context) (tcp.Gates, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (p *parts) supervise(fake Config) *api.API {
	cfg := p.settings
	connections := tcp.New(p.owned(), acceptNothing, new(upgrade.Sockets), gate.NewShares(cfg.MaxConnections), nil, cfg.Log)
	p.keep(connections, nil)
	broker := needs.New(needs.Config{
		Node: p.state.Node, Catalog: p.catalog, Server: connections, Password: p.state.Keys.DatabasePassword,
		AwaitNode: func(context.Context) (needs.DependencyHolder, needs.Maker, error) {
			<-p.wired
			return p.supervisor, p.control.Instances, nil
		},
	})
	p.meter = meter.New(p.journal, nil)
	var err error
	p.timers, err = timers.Open(p.alive, timers.Config{Catalog: p.owned(), Journal: p.journal, Wakes: 4, Now: time.Now})
	check.OK(p.t, err)
	p.supervisor, err = supervisor.Start(p.alive, supervisor.Config{
		Catalog: p.owned(), Journal: p.journal, Timers: p.timers, Data: p.data.Records, Log: cfg.Log,
		WaitQueue: gate.NewWaitQueue(cfg.MaxWaitingInstance, cfg.MaxWaiting),
		Launcher: launcher.New(launcher.Config{
			Runner: p.runner, Journal: p.journal, Workspace: p.workspace, Timers: p.timers,
			Data: launcherData{p.data.Launches, p.data.Snapshots, p.data.Restorer, p.data.Records},
			Keys: p.state.Keys, Logs: p.logs, Site: site, Needs: broker, Meter: p.meter, Log: cfg.Log,
		}),
	})
	check.OK(p.t, err)
	hostname, err := os.Hostname()
	check.OK(p.t, err)
	time.Sleep(fake.SlowStart)
	peers := rpc.New(p.catalog, nil)
	if fake.CallsPeer != nil {
		peers = rpc.Among(p.catalog, silentPeers{dialled: fake.CallsPeer})
	}
	p.ports = tcp.NewPublisher(connections, p.supervisor)
	p.control = control.New(control.Config{
		Node: hostname, Catalog: p.catalog, Data: p.data, Journal: p.journal, History: p.journal, Keys: p.state.Keys, Logs: p.logs,
		Routes: p.routes, Runner: p.runner, Site: site, Supervisor: p.supervisor, Workspace: p.workspace, Files: p.workspace,
		Timers: p.timers, State: p.state, Root: p.state.Root, Ports: p.ports, Peers: peers, Meter: p.meter, Usage: p.journal,
		Capabilities: func(context.Context) []membership.Capability { return nil },
		BundleLimits: cfg.Bundle, BuildTimeout: cfg.BuildTimeout, KeepReleases: cfg.KeepReleases, Log: cfg.Log,
	})
	close(p.wired)
	return api.New(p.control, noProcess{}, peers)
}

// silentPeers is a cluster in which no other node answers.
type silentPeers struct{ dialled func() }

func (silentPeers) Self() name.ID         { return 0 }
func (silentPeers) NameOf(name.ID) string { return "peer" }
func (silentPeers) Answers(name.ID) bool  { return false }
func (silentPeers) Trouble() error        { return nil }

func (s silentPeers) Dial(context.Context, name.ID, membership.Service) (net.Conn, error) {
	s.dialled()
	return nil, net.ErrClosed
}

// noProcess stands in for the node's process. The calls that need a real one panic.
type noProcess struct{ api.Node }

func (noProcess) ConsoleURL() string { return "http://node" }

func (noProcess) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8080} }

func (noProcess) CertificateFailures([]name.Host) []types.CertificateFailure { return nil }

func (p *parts) changed(change catalog.Change) {
	p.routes.Apply(change)
	p.supervisor.Changed(change)
	p.ports.Apply(change)
	p.data.Scheduler.Changed(change)
}

// idleSocket returns a connected socket on which nothing ever happens.
func (p *parts) idleSocket() net.Conn {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	check.OK(p.t, err)
	near := os.NewFile(uintptr(pair[0]), "idle")
	p.closers = append(p.closers, near, os.NewFile(uintptr(pair[1]), "idle"))
	socket, err := net.FileConn(near)
	p.keep(socket, err)
	return socket
}

// serve starts the node's goroutines, and sets shutDown to end them.
func (p *parts) serve(calls *api.API) {
	cfg := p.settings
	var work sync.WaitGroup
	following, endFollowing := context.WithCancel(context.Background())
	working, endWork := context.WithCancelCause(p.alive)
	work.Go(func() {
		if err := p.catalog.Follow(following, p.changed); err != nil {
			p.t.Error(err)
		}
	})
	check.OK(p.t, p.control.Instances.Tidy(working))
	var tasks sync.WaitGroup
	tasks.Go(func() { p.control.Run(working) })
	tasks.Go(func() { p.data.Run(working) })
	tasks.Go(func() { p.timers.Run(working, p.supervisor) })

	var servers []*http.Server
	listen := func(ctx context.Context, h http.Handler) *listener {
		l := newListener(p.alive)
		server := &http.Server{Handler: h, BaseContext: func(net.Listener) context.Context { return ctx }}
		servers = append(servers, server)
		work.Go(func() { _ = server.Serve(l) }) // Serve always ends with an error.
		return l
	}
	p.admins = listen(working, calls.Local("owner"))
	p.bearers = listen(working, console.New(p.control.Auth, calls.As).Before(calls.Remote()))
	p.apps = listen(p.alive, &appapi.Handler{
		Catalog: p.owned(), Control: p.control, Keys: p.state.Keys, Site: site, Supervisor: p.supervisor, Timers: p.timers,
	})
	probes := ignore.NewProbes(p.catalog, cfg.Log)
	tasks.Go(func() { probes.Run(working) })
	front := edge.New(edge.Config{
		Site: site, Routes: p.routes, Gates: p.supervisor, Installed: p.catalog.Resolve, Static: static.New(p.workspace), Probes: probes,
		Shares: gate.NewShares(cfg.MaxConnections), MaxConnections: cfg.MaxConnections, MaxHeader: int(cfg.MaxHeader),
		HeaderTimeout: cfg.HeaderTimeout, Usage: p.meter.Tally(), Logs: p.logs, Log: cfg.Log,
	})
	p.visitors = newListener(p.alive)
	p.visitors.socket = p.idleSocket()
	work.Go(func() { _ = front.ServeRelay(p.visitors) }) // Only a real socket can make it fail.

	p.shutDown = func() {
		endWork(errors.New("the node is shutting down"))
		p.supervisor.Shutdown(p.alive)
		p.data.Scheduler.Close(p.alive)
		p.control.Accounting.Flush()
		p.crash()
		front.Shutdown(p.alive)
		for _, server := range servers {
			check.OK(p.t, server.Shutdown(context.Background()))
		}
		tasks.Wait()
		endFollowing()
		work.Wait()
		p.ports.Close()
		for _, c := range slices.Backward(p.closers) {
			check.OK(p.t, c.Close())
		}
	}
}
