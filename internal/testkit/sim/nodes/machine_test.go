package nodes

import (
	"context"
	"log/slog"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/supervise/launcher"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

var silence = slog.New(slog.DiscardHandler)

// machine is what outlives a node's process.
type machine struct {
	*world
	id   name.ID
	name name.Node

	// The world's lock guards the rest.
	running   *node // nil while it is down
	disk      disk
	copied    catalog.Revision // copied is the revision of the machine's copy of the catalog.
	dirs      map[name.ID]*directory
	processes map[name.ID]*process

	paused, noEtcd, noBucket spell
}

func newMachine(w *world, id name.ID, called name.Node) *machine {
	return &machine{world: w, id: id, name: called, disk: newDisk(), dirs: make(map[name.ID]*directory), processes: make(map[name.ID]*process)}
}

// node is one run of a node's process. Once that run has ended, nothing that it does reaches the world.
type node struct {
	*machine
	alive context.Context
	kill  context.CancelFunc // needs the world's lock held

	journal *writer
	cluster *fakeMembership
	data    *fakeData

	catalog    *catalog.Catalog
	held       catalog.Part
	ownership  *ownership.Service
	timers     *timers.Service
	supervisor *supervisor.Supervisor
}

// current returns the machine's node, or nil.
func (m *machine) current() (n *node) {
	m.locked(func() { n = m.running })
	return n
}

// start starts a node process on the state that the last process left, unless one is running.
func (m *machine) start() {
	if m.current() != nil {
		return
	}
	m.note("%s: starts", m.name)
	n := &node{machine: m}
	n.alive, n.kill = context.WithCancel(context.Background())
	n.journal = &writer{node: n, queued: make(chan struct{}, 1), awaited: make(chan struct{}, 1)}
	n.cluster = &fakeMembership{node: n, changed: make(chan struct{}, 1)}
	n.data = &fakeData{node: n, copyStates: n.journal.stored().copyStates}
	m.work.Go(n.journal.run)
	n.open()
	n.run()
	m.locked(func() { m.running = n })
}

// open wires the production parts as package node does.
func (n *node) open() {
	t, ctx := n.t, n.alive
	owned, err := ownership.LoadOwnedInstances(ctx, n.id, n.journal)
	check.OK(t, err)
	n.catalog, err = catalog.Open(ctx, store{n}, catalog.Trust{Root: anyone{}, Seen: n.journal.stored().rollouts, Log: silence})
	check.OK(t, err)
	n.held = catalog.Part{Catalog: n.catalog, Has: owned.Has}
	n.ownership = ownership.New(ownership.Config{
		OwnedInstances: owned, Catalog: n.catalog, Cluster: n.cluster, Data: n.data, Journal: n.journal, Logs: n.logs, Log: silence,
		Node: func() ownership.Node {
			return ownership.Node{Supervisor: n.supervisor, Timers: n.timers, Apply: n.heldChanged}
		},
	})
	n.timers, err = timers.Open(ctx, timers.Config{Catalog: n.held, Journal: n.journal, Mirror: n.ownership, Wakes: 4, Now: time.Now})
	check.OK(t, err)
	n.supervisor, err = supervisor.Start(ctx, supervisor.Config{
		Catalog: n.held, Journal: n.journal, Timers: n.timers, Data: n.data, Mirror: n.ownership, WaitQueue: gate.NewWaitQueue(1000, 1000), Log: silence,
		Launcher: launcher.New(launcher.Config{
			Runner: spawner{n}, Workspace: noFiles{}, Data: n.data, Fence: n.ownership, Timers: n.timers,
			Keys: n.keys, Logs: n.logs, Site: route.Site{Domain: "localhost", Port: 80}, Log: silence,
		}),
	})
	check.OK(t, err)
	check.OK(t, n.ownership.Recover(ctx))
}

func (n *node) run() {
	n.work.Go(n.cluster.keepLease)
	n.work.Go(func() { n.ownership.Run(n.alive) })
	n.work.Go(func() { n.timers.Run(n.alive, n.supervisor) })
	n.work.Go(func() {
		if err := n.catalog.Follow(n.alive, n.ownership.Changed); err != nil {
			n.t.Error(err)
		}
	})
	for _, i := range instances {
		if i.Name.App() != pinned {
			n.work.Go(func() { n.data.stream(i) })
		}
	}
	n.work.Go(func() { // A crashed node's goroutines have to end too.
		<-n.alive.Done()
		n.supervisor.Shutdown(n.alive)
	})
}

func (n *node) heldChanged(change catalog.Change) {
	for _, i := range change.Instances {
		if r, held := n.held.Resolve(i); held {
			n.locked(func() { n.judgeHolding(n.machine, r) })
		}
	}
	n.supervisor.Changed(change)
}

// crash ends the node's process at once, and with a reboot its launches too.
func (m *machine) crash(reboot bool) {
	m.locked(func() {
		if m.running != nil {
			m.logf("%s: crashes; reboot: %t", m.name, reboot)
			m.running.kill()
		}
		m.running, m.paused = nil, (spell{})
		if reboot {
			for _, p := range m.processes {
				p.end(killed)
			}
		}
	})
}

// anyone is a [catalog.Root] that believes every signature.
type anyone struct{}

func (anyone) Sign([]byte) ([]byte, error) { return []byte{1}, nil }
func (anyone) Verify(_, _ []byte) bool     { return true }
