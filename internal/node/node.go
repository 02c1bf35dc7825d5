// Package node wires one node together and runs it.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/control"
	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/logs"
	"github.com/torpor-host/torpor/internal/route"
	"github.com/torpor-host/torpor/internal/runner/process"
	"github.com/torpor-host/torpor/internal/state"
	"github.com/torpor-host/torpor/internal/supervisor"
	"github.com/torpor-host/torpor/internal/timers"
	"github.com/torpor-host/torpor/internal/unixsock"
	"github.com/torpor-host/torpor/internal/workspace"
)

// Node is a node that has its state and its listeners.
type Node struct {
	cfg     Config
	closers []io.Closer // in the order opened

	state      *state.State
	visitors   *net.TCPListener
	admins     net.Listener
	apps       net.Listener
	appSocket  string
	timers     *timers.Service
	site       route.Site
	catalog    *catalog.Catalog
	journal    *journal.Journal
	logs       *logs.Store
	routes     *route.Table
	runner     *process.Runner
	workspace  *workspace.Workspace
	supervisor *supervisor.Supervisor
	control    *control.Control
}

// Open locks the state, listens, and takes over from the node before. Unless
// it fails, the caller must call [Node.Run].
func Open(ctx context.Context, cfg Config) (*Node, error) {
	n := &Node{cfg: cfg}
	// The supervisor comes last, as it alone acts.
	for _, step := range []func(context.Context) error{n.openState, n.listen, n.openStores, n.openRuntime, n.supervise} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, n.close())
		}
	}
	debug.FreeOSMemory() // Loading makes as much garbage as it keeps.
	return n, nil
}

// Addr returns the address that the edge listens on.
func (n *Node) Addr() net.Addr { return n.visitors.Addr() }

// Control returns what the API calls.
func (n *Node) Control() *control.Control { return n.control }

// Journal returns the node's journal, which is open until Run returns.
func (n *Node) Journal() *journal.Journal { return n.journal }

// Weaknesses says, a sentence each, what this machine keeps the node from promising.
func (n *Node) Weaknesses() []string { return n.runner.Weaknesses() }

type closerFunc func()

func (f closerFunc) Close() error { f(); return nil }

// keep notes that the node is to close c, unless opening it failed.
func (n *Node) keep(c io.Closer, err error) error {
	if err == nil {
		n.closers = append(n.closers, c)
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
	n.state, err = state.Open(ctx, n.cfg.State)
	if n.keep(n.state, err) == nil && n.cfg.isolates() {
		return n.state.AllowEntry()
	}
	return err
}

// listen comes early, so that a visitor during start-up waits and is not refused.
func (n *Node) listen(ctx context.Context) error {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", n.cfg.HTTP)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("listen on %s: the address is already in use: stop what holds it, or choose another with --http", n.cfg.HTTP)
	} else if n.keep(l, err) != nil {
		return err
	}
	n.visitors = l.(*net.TCPListener)
	n.site = route.Site{Domain: n.cfg.Domain, Port: l.Addr().(*net.TCPAddr).Port, Solo: n.cfg.InPlace != nil}

	n.admins, err = unixsock.Listen(n.state.Socket(), 0o600)
	if n.keep(n.admins, err) != nil {
		return err
	}
	var remove func()
	if n.appSocket, remove, err = n.state.ControlSocket(); n.keep(closerFunc(remove), err) != nil {
		return err
	}
	n.apps, err = unixsock.Listen(n.appSocket, 0o666) // Every app's user may connect; a token is needed.
	return n.keep(n.apps, err)
}

func (n *Node) openStores(ctx context.Context) error {
	store, err := sqlite.Open(ctx, n.state.Catalog())
	if n.keep(store, err) != nil {
		return err
	}
	if n.catalog, err = catalog.Open(ctx, store); err != nil {
		return fmt.Errorf("%s: %w", n.state.Catalog(), err)
	}
	if n.routes, err = route.NewTable(n.site, n.catalog); err != nil {
		return err
	}
	if n.journal, err = journal.Open(ctx, n.state.Journal(), n.cfg.Events, n.cfg.Log); n.keep(n.journal, err) != nil {
		return err
	}
	n.logs, err = logs.Open(n.state.Logs(), n.cfg.Logs)
	return n.keep(n.logs, err)
}

func (n *Node) openRuntime(ctx context.Context) (err error) {
	cfg := workspace.Config{
		Dir: n.state.Apps(), Keys: n.state.Keys, Site: n.site,
		Path: n.cfg.AppPath, ControlSocket: n.appSocket, InPlace: n.cfg.InPlace,
	}
	if n.cfg.isolates() {
		if cfg.Users, err = workspace.LoadUsers(ctx, n.journal); err != nil {
			return err
		}
	}
	if n.workspace, err = workspace.Open(cfg); err != nil {
		return err
	}
	n.runner, err = process.Open(process.Config{Dir: n.state.Run(), Node: n.state.Node, NoCgroups: n.cfg.NoCgroups})
	return n.keep(n.runner, err)
}

func (n *Node) supervise(ctx context.Context) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	n.timers, err = timers.Open(ctx, timers.Config{Catalog: n.catalog, Journal: n.journal, Wakes: n.cfg.TimerWakes, Now: time.Now})
	if err != nil {
		return err
	}
	n.supervisor, err = supervisor.Start(ctx, supervisor.Config{
		Catalog: n.catalog, Journal: n.journal, Runner: n.runner, Workspace: n.workspace, Logs: n.logs,
		Lobby: gate.NewLobby(n.cfg.MaxWaitingInstance, n.cfg.MaxWaiting), Site: n.site, Log: n.cfg.Log,
		Timers: n.timers, Keys: n.state.Keys,
	})
	if err != nil {
		return err
	}
	n.control = control.New(control.Config{
		Node: hostname, Catalog: n.catalog, Journal: n.journal, Keys: n.state.Keys, Logs: n.logs,
		Routes: n.routes, Runner: n.runner, Site: n.site, Supervisor: n.supervisor, Workspace: n.workspace,
		Timers: n.timers, BundleLimits: n.cfg.Bundle, BuildTimeout: n.cfg.BuildTimeout,
	})
	return nil
}
