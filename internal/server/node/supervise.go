package node

import (
	"context"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/api"
	"github.com/torpor-host/torpor/internal/server/console"
	"github.com/torpor-host/torpor/internal/server/control"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/supervise/budget"
	"github.com/torpor-host/torpor/internal/supervise/launcher"
	"github.com/torpor-host/torpor/internal/supervise/needs"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

// supervise builds the parts that run apps, and then the API on top of them.
func (n *Node) supervise(ctx context.Context) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	n.connections = tcp.New(n.ownedCatalog(), n.awaitGates, &n.sockets, n.ingress.shares, n.monitoring.meter.Tally(), n.cfg.Log)
	n.connections.TrustedProxies = n.cfg.TrustedProxies
	n.closers = append(n.closers, n.connections)
	broker := needs.New(needs.Config{
		Catalog: n.catalog, IsRunning: func(id name.ID) bool { return n.launcher.IsRunning(id) },
		Node: n.state.Node, Server: n.connections, Guard: n.processes.Guard(), Gateway: n.containers.Gateway, AwaitNode: n.awaitDependencyParts,
		Password: n.state.Keys.DatabasePassword,
	})
	if err := n.startSupervisor(ctx, broker); err != nil {
		return err
	}
	gates, err := n.recoverOwnership(ctx)
	if err != nil {
		return err
	}
	n.apis.network = rpc.New(n.catalog, n.cluster)
	n.relay = &upgrade.Relay{Supervisor: gates, Catalog: n.catalog, Socket: n.state.EdgeRelay()}
	n.ports = tcp.NewPublisher(n.connections, n.supervisor)
	n.control = control.New(control.Config{
		Node: hostname, Catalog: n.catalog, Data: n.data, Journal: n.journal, Keys: n.state.Keys, Logs: n.logs,
		Routes: n.routes, Runner: n.processes, Images: n.containers, Site: n.site, Supervisor: n.supervisor, Workspace: n.workspace,
		Timers: n.timers, BundleLimits: n.cfg.Bundle, BuildTimeout: n.cfg.BuildTimeout,
		State: n.state, Root: n.state.Root, Files: n.workspace, KeepReleases: n.cfg.KeepReleases, Log: n.cfg.Log, Ports: n.ports,
		Cluster: n.cluster, ReleaseCache: n.releaseCache, Ownership: n.owning.service, Peers: n.apis.network, Version: n.cfg.Version,
		Capabilities: n.capabilities, History: n.journal, Usage: n.journal, Meter: n.monitoring.meter,
	})
	close(n.wired)
	n.apis.api = api.New(n.control, n, n.apis.network)
	n.apis.console = console.New(n.control.Auth, n.apis.api.As)
	return nil
}

func (n *Node) startSupervisor(ctx context.Context, broker *needs.Broker) (err error) {
	n.budget = budget.New(budget.Config{
		Memory: n.cfg.MemoryBudget, Starts: n.cfg.MaxStarts, Meter: n.monitoring.meter, Machine: memory.Read,
	})
	timing := timers.Config{Catalog: n.ownedCatalog(), Journal: n.journal, Paused: n.isDrill(), Wakes: n.cfg.TimerWakes, Now: time.Now}
	launching := launcher.Config{
		Runner: runner.Both{Processes: n.processes, Containers: n.containers}, Forget: n.containers.Forget,
		Journal: n.journal, Workspace: n.workspace, Data: launcherData{n.data.Launches, n.data.Snapshots, n.data.Restorer, n.data.Records}, Keys: n.state.Keys, Logs: n.logs, Site: n.site, Log: n.cfg.Log, Needs: broker, Meter: n.monitoring.meter, Budget: n.budget,
		Reserve: n.state.Reserve(),
	}
	supervising := supervisor.Config{
		Catalog: n.ownedCatalog(), Journal: n.journal, Data: n.data.Records, Log: n.cfg.Log, WaitQueue: gate.NewWaitQueue(n.cfg.MaxWaitingInstance, n.cfg.MaxWaiting),
	}
	supervising.Inherited.Instances = n.handoff
	n.handoff = nil
	if owner := n.owning.service; owner != nil {
		timing.Mirror = owner
		launching.Fence = owner
		supervising.Mirror = owner
	}
	if before := n.cfg.Predecessor; before != nil {
		timing.Predecessor, launching.Predecessor = before, before
		supervising.Inherited, supervising.EndInheritedStreams = before.HandoffState.HandoffState, before.EndStreams
	}
	if n.timers, err = timers.Open(ctx, timing); err != nil {
		return err
	}
	launching.Timers, launching.ReleaseCache = n.timers, n.releaseCache
	n.launcher = launcher.New(launching)
	supervising.Timers, supervising.Launcher = n.timers, n.launcher
	if n.supervisor, err = supervisor.Start(ctx, supervising); err == nil {
		close(n.supervising)
	}
	return err
}

// The parts that run apps form a cycle: the supervisor starts launches, and a launch needs the
// supervisor to wake its dependencies. The lower parts are built first, and get the functions below
// in place of the parts above them. Launches that are adopted at start-up wait in these functions.

func (n *Node) awaitWired(ctx context.Context) error {
	select {
	case <-n.wired:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (n *Node) awaitGates(ctx context.Context) (tcp.Gates, error) {
	if err := n.awaitWired(ctx); err != nil {
		return nil, err
	}
	return n.supervisor, nil
}

func (n *Node) awaitDependencyParts(ctx context.Context) (needs.DependencyHolder, needs.Maker, error) {
	if err := n.awaitWired(ctx); err != nil {
		return nil, nil, err
	}
	return n.supervisor, n.control.Workers, nil
}
