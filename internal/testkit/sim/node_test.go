package sim

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/server/control"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// fromNode is the sender name of the supervisor's effects. Only one goroutine at a
// time steps the supervisor, so the effects keep their order.
const fromNode = "a node"

const (
	shutdownPatience = 55 * time.Second
	// maxIdleNotifications is how many notifications in a row may leave no trace
	// before that counts as a busy loop.
	maxIdleNotifications = 50
)

var errCrashed = errors.New("the node has crashed")

// node is one run of the node's process.
type node struct {
	*world
	alive, serving context.Context // serving ends first, when a shutdown begins
	kill, endCalls context.CancelFunc
	stopFollowing  context.CancelFunc
	parts          sync.WaitGroup // its goroutines

	store     *store
	journal   *writer
	launcher  *launcher
	waitQueue *gate.WaitQueue

	catalog *catalog.Catalog
	timers  *timers.Service
	sup     *supervisor.Supervisor
	control *control.Control

	notifications     int // notifications counts those that have not arrived yet.
	idleNotifications int // idleNotifications counts the notifications since the trace last grew.
	notifiedAt        int // notifiedAt is the trace's length at that time.

	calls   int  // commands that have not been answered
	pruning bool // pruning means that one of those commands prunes releases.
}

// startNode starts a node process on the state that the last process left.
func (w *world) startNode() { w.startNodeWith(supervisor.HandoffState{}) }

func (w *world) startNodeWith(handoff supervisor.HandoffState) {
	w.logf("node: starts")
	n := &node{world: w, waitQueue: gate.NewWaitQueue(1000, 1000)}
	n.alive, n.kill = context.WithCancel(context.Background())
	n.serving, n.endCalls = context.WithCancel(n.alive)
	n.store = &store{commits: &w.commits, node: n, committed: make(chan struct{}, 1)}
	n.journal, n.launcher = &writer{node: n}, &launcher{node: n, drained: make(chan struct{})}
	w.node = n
	if err := n.open(handoff); err != nil {
		w.t.Fatalf("start a node: %v", err)
	}
	n.tell(fromNode, w.oracle.recovered)
}

func (n *node) open(handoff supervisor.HandoffState) (err error) {
	log, site := slog.New(slog.DiscardHandler), route.Site{Domain: "localhost", Port: 80}
	trust := catalog.Trust{Root: n.kit.root, Log: log}
	if trust.Seen, err = n.journal.AppRollouts(n.alive); err != nil {
		return err
	}
	if n.catalog, err = catalog.Open(n.alive, n.store, trust); err != nil {
		return err
	}
	routes, err := route.NewTable(site, n.catalog)
	if err != nil {
		return err
	}
	n.oracle.restarted()
	if n.timers, err = timers.Open(n.alive, timers.Config{Catalog: catalog.Part{Catalog: n.catalog}, Journal: n.journal, Wakes: 100, Now: time.Now}); err != nil {
		return err
	}
	n.sup, err = supervisor.Start(n.alive, supervisor.Config{
		Catalog: catalog.Part{Catalog: n.catalog}, Journal: n.journal, Launcher: n.launcher, Timers: n.timers, Data: n.world, WaitQueue: n.waitQueue, Log: log,
		Inherited: handoff, After: n.afterFunc, NewID: func() name.ID { return name.ID(n.ids.Add(1000)) },
	})
	if err != nil {
		return err
	}
	n.control = control.New(control.Config{
		Catalog: n.catalog, Journal: n.journal, Supervisor: n.sup, Timers: n.timers, Routes: routes, Site: site, Log: log,
		Root: n.kit.root, Keys: n.kit.keys, Logs: n.kit.logs, Workspace: n.kit.workspace, Files: noFiles{}, KeepReleases: 1,
		Data: datadir.New(datadir.Config{Catalog: catalog.Part{Catalog: n.catalog}, Workspace: n.kit.workspace}),
	})

	var following context.Context
	following, n.stopFollowing = context.WithCancel(context.Background())
	n.parts.Go(func() {
		err := n.catalog.Follow(following, func(change catalog.Change) {
			n.tell(fromNode, n.oracle.readOrders)
			routes.Apply(change)
			n.sup.Changed(change)
		})
		if err != nil {
			n.t.Error(err)
		}
	})
	n.parts.Go(func() { n.timers.Run(n.serving, deliverer{n}) })
	return nil
}

// after and tell wrap the scheduler's methods, and do nothing once the node has crashed.
func (n *node) after(d time.Duration, do func()) { n.scheduler.after(d, n.whileAlive(do)) }

func (n *node) tell(from string, do func()) { n.scheduler.tell(from, n.whileAlive(do)) }

func (n *node) whileAlive(do func()) func() {
	return func() {
		if n.alive.Err() == nil {
			do()
		}
	}
}

// park blocks one of the node's goroutines until the scheduler gives it a step.
func (n *node) park(who string) {
	turn := make(chan struct{})
	n.tell(who, func() { n.after(n.moment(), func() { close(turn) }) })
	n.await(turn)
}

func (n *node) await(done <-chan struct{}) {
	select {
	case <-done:
	case <-n.alive.Done():
	}
}

// afterFunc is the supervisor's [time.AfterFunc].
func (n *node) afterFunc(d time.Duration, f func()) (stop func() bool) {
	e := &event{at: time.Now().Add(d), do: n.whileAlive(f)}
	n.tell(fromNode, func() {
		if d == 0 {
			n.notify(f)
		} else {
			n.add(e)
		}
	})
	return func() bool { return !e.cancelled.Swap(true) }
}

// notify calls look in a later step.
func (n *node) notify(look func()) {
	n.idleNotifications++
	if len(n.trace) != n.notifiedAt {
		n.idleNotifications, n.notifiedAt = 0, len(n.trace)
	}
	n.require(n.idleNotifications < maxIdleNotifications, nothingPutOff, "it looks again and again, to no effect")
	n.notifications++
	n.after(n.delay(), func() {
		n.notifications--
		look()
	})
}

// lookAgain checks that no instance has left undone what it could have done.
// Such work would wait for the next event, which might never come.
func (n *node) lookAgain() {
	if n.notifications > 0 || n.store.behind() {
		return
	}
	for _, i := range n.oracle.present() {
		before := len(n.trace)
		n.sup.Rearmed(i.id)
		n.endStep()
		n.require(len(n.trace) == before, nothingPutOff, "%s acts on a look that changes nothing", i.name)
	}
}

// shutDown ends the node in good order, and then calls next.
func (n *node) shutDown(next func()) {
	n.logf("node: shuts down")
	began := time.Now()
	n.endCalls()
	grace, hurry := context.WithCancel(context.Background())
	n.after(shutdownPatience, hurry)
	n.parts.Go(func() {
		n.park("shutdown")
		n.sup.Shutdown(grace)
		n.park("shutdown")
		err := n.journal.Flush(n.alive)
		n.tell("shutdown", func() {
			n.oracle.shutDown(began, err == nil && !n.journal.refused)
			n.after(0, func() { n.exit(); next() })
		})
	})
}

// exit ends the node's process at once, and loses whatever is not durable.
//
// The node's goroutines must end too, so the node is also shut down, with its effects hidden from the world.
func (n *node) exit() {
	n.loseNode()

	now, hurry := context.WithCancel(context.Background())
	hurry()
	n.parts.Go(func() { n.sup.Shutdown(now) })
	synctest.Wait()
	n.kill()
	synctest.Wait()
	n.journal.abandon()
	synctest.Wait()
	n.launcher.abandon()
	synctest.Wait()
	n.stopFollowing()
	n.parts.Wait()
}

// noFiles is [releases.Files] for releases that have none.
type noFiles struct{}

func (noFiles) Verify(context.Context, *catalog.Release) error      { return nil }
func (noFiles) RemoveRelease(*catalog.Release) error                { return nil }
func (noFiles) RetireViews(name.App, func(_, _ name.ID) bool) error { return nil }
func (noFiles) Sweep(name.App) error                                { return nil }
func (noFiles) Prune(name.App, []name.ID) error                     { return nil }
