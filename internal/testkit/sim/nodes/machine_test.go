package nodes

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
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
	boots     int
	root      string // has the data directories; it is renamed at each crash
	files     *workspace.Workspace
	closing   chan struct{} // closed once the last process has stopped watching the directories
	processes map[name.ID]*process

	paused, noEtcd, noBucket spell
}

func newMachine(w *world, id name.ID, called name.Node) *machine {
	m := &machine{world: w, id: id, name: called, disk: newDisk(), processes: make(map[name.ID]*process), closing: make(chan struct{})}
	close(m.closing)
	m.moveRoot()
	return m
}

// moveRoot takes the machine's directory out of the reach of a crashed node's goroutines. It needs the world's lock held.
func (m *machine) moveRoot() {
	m.numbers++
	next := filepath.Join(m.dir, strconv.Itoa(m.numbers))
	err := os.Rename(m.root, next)
	if m.root == "" {
		err = os.Mkdir(next, 0o700)
	}
	check.OK(m.t, err)
	m.root = next
	m.files, err = workspace.Open(workspace.Config{Dir: filepath.Join(next, "apps")})
	check.OK(m.t, err)
}

// node is one run of a node's process. Once that run has ended, nothing that it does reaches the world.
type node struct {
	*machine
	alive context.Context
	kill  context.CancelFunc // needs the world's lock held

	journal *writer
	cluster *fakeMembership

	supervising chan struct{} // closed once supervisor is set

	catalog    *catalog.Catalog
	held       catalog.Part
	ownership  *ownership.Service
	data       *datadir.Service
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
	<-m.closing
	m.closing = make(chan struct{})
	n := &node{machine: m, supervising: make(chan struct{})}
	n.alive, n.kill = context.WithCancel(context.Background())
	n.journal = &writer{node: n, queued: make(chan struct{}, 1), awaited: make(chan struct{}, 1)}
	n.cluster = &fakeMembership{node: n, changed: make(chan struct{}, 1)}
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
	n.openData()
	n.ownership = ownership.New(ownership.Config{
		OwnedInstances: owned, Catalog: n.catalog, Cluster: n.cluster, Data: judgedData{n.data.Transfers, n.data.Records, n}, Journal: n.journal, Logs: n.logs, Log: silence,
		Node: func() ownership.Node {
			return ownership.Node{Supervisor: n.supervisor, Timers: n.timers, Apply: n.heldChanged}
		},
	})
	n.timers, err = timers.Open(ctx, timers.Config{Catalog: n.held, Journal: n.journal, Mirror: n.ownership, Wakes: 4, Now: time.Now})
	check.OK(t, err)
	n.supervisor, err = supervisor.Start(ctx, supervisor.Config{
		Catalog: n.held, Journal: n.journal, Timers: n.timers, Data: neverHasData{}, Mirror: n.ownership, WaitQueue: gate.NewWaitQueue(1000, 1000), Log: silence,
		Launcher: launcher.New(launcher.Config{
			Runner: spawner{n}, Workspace: noFiles{}, Data: launcherData{n.data.Launches, n.data.Snapshots, n.data.Restorer, n.data.Records},
			Fence: n.ownership, Timers: n.timers,
			Keys: n.keys, Logs: n.logs, Site: route.Site{Domain: "localhost", Port: 80}, Log: silence,
		}),
	})
	check.OK(t, err)
	close(n.supervising)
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
	n.work.Go(func() { n.data.Run(n.alive) })
	closing := n.closing
	n.work.Go(func() { // A crashed node's goroutines have to end too.
		<-n.alive.Done()
		n.data.Scheduler.Detach()
		close(closing)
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
	n.data.Scheduler.Changed(change)
}

// crashKind says what ends along with a node's process.
type crashKind string

const (
	processDies crashKind = "its process dies"
	reboots     crashKind = "it reboots"
	losesPower  crashKind = "it loses power, and what durable apps had not synced"
	losesData   crashKind = "it reboots without the data of durable apps"
)

// crash ends the node's process at once.
func (m *machine) crash(kind crashKind) {
	m.locked(func() {
		if m.running != nil {
			m.logf("%s: crashes: %s", m.name, kind)
			m.running.kill()
			m.moveRoot()
		}
		m.running, m.paused = nil, (spell{})
		if kind == processDies {
			return
		}
		m.boots++
		m.noteReboot(m)
		for _, p := range m.processes {
			if kind == losesPower && p.label.Instance.App() == roaming && p.life.Err() == nil {
				p.loseWrites()
			}
			p.end(killed)
		}
		for _, i := range instances {
			if kind == losesData && i.Name.App() == roaming {
				check.OK(m.t, os.RemoveAll(m.dataDir(i.Name, i.ID)))
			}
		}
	})
}

// anyone is a [catalog.Root] that believes every signature.
type anyone struct{}

func (anyone) Sign([]byte) ([]byte, error) { return []byte{1}, nil }
func (anyone) Verify(_, _ []byte) bool     { return true }
