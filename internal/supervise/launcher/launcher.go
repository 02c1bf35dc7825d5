// Package launcher does the supervisor's slow work: it spawns launches, checks their
// readiness, asks them whether they may sleep, freezes them and stops them. It decides
// nothing, and reports each outcome to the supervisor as a lifecycle event.
//
// Each launch has a goroutine from its spawn until it is proven gone. launch.go has what all launches share. A
// [server] or an [auxiliary] launch adds its role, and a [replicaSet] runs several servers as one.
package launcher

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/supervise/budget"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/supervise/needs"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/sys/reserve"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// Workspace has the releases' files, and says how to run them.
type Workspace interface {
	Server(_ context.Context, r catalog.Resolved, lenders ...catalog.Resolved) (runner.Spec, error)
	CopyFiles(project catalog.Resolved) (conflicts []string, _ error)
	Prepare(context.Context, catalog.Resolved) error
	ReleaseDir(name.App, name.ID) string
}

// Data prepares and protects instances' data. See package datadir.
type Data interface {
	Use(ctx context.Context, r catalog.Resolved, snapshotFor name.ID) (release func(), _ error)
	Adopt(catalog.Resolved) (release func())
	Barrier(catalog.Resolved) *datadir.Barrier
	LookForData(*catalog.Instance)
	CopyAhead(context.Context, catalog.Resolved)
	Undo(ctx context.Context, r catalog.Resolved, attempt name.ID, restored func()) error
}

// Fence keeps an instance with failover from acting after another node may have taken it over.
type Fence interface {
	// AwaitLease returns once the node's lease allows a launch of r to start, or its outcome to count.
	AwaitLease(ctx context.Context, r catalog.Resolved) error
	// Guard wraps a connection to a launch of r. Once the node's lease may have
	// expired, the connection delivers nothing more.
	Guard(r catalog.Resolved, conn net.Conn) net.Conn
}

// Meter measures a launch's use of resources until stop is called.
type Meter interface {
	Track(runner.Label, meter.Launch) (stop func())
	Remeasure(runner.Label)
	NoteCPU(_ runner.Label, total time.Duration)
}

// Config has the dependencies of a [Launcher].
type Config struct {
	Journal *journal.Journal
	Runner  runner.Runner
	// Forget, unless nil, removes what the runner keeps for a sleeping instance.
	Forget       func(instance name.ID) error
	Workspace    Workspace
	Data         Data
	Fence        Fence               // nil outside a cluster
	ReleaseCache *releasecache.Cache // nil outside a cluster
	Meter        Meter               // may be nil
	Budget       *budget.Budget      // may be nil
	Reserve      reserve.Reserve
	Needs        *needs.Broker
	Timers       *timers.Service
	Keys         *keys.Keys
	Logs         *logs.Store
	Site         route.Site
	Log          *slog.Logger
	// Predecessor is nil unless this process has taken over in an upgrade.
	Predecessor Predecessor
}

// Launcher implements [supervisor.Launcher].
type Launcher struct {
	cfg      Config
	work     sync.WaitGroup
	pageOuts chan struct{} // pageOuts has a token for each page-out in progress.
	restarts chan struct{} // restarts has a token for each launch that is being restarted for a setting.

	// hurried ends when a shutdown has no more time for grace periods.
	hurried context.Context
	hurry   context.CancelFunc

	attached  context.Context // attached ends at Detach, which holds detaching at that moment.
	detach    context.CancelFunc
	detaching sync.RWMutex // detaching is taken before any instance's lock.

	projectPauses wait.Locks // by project; see [Launcher.Pause]
	portless      sync.Map   // portless maps an instance's ID to that of its release, if that was found to open no port. See service.go.

	mu        sync.Mutex // guards the rest
	stopping  map[name.ID]bool
	running   launchSets // running has the launches that have spawned, by instance.
	borrowing launchSets // borrowing has those launches again, by each other instance whose data they mount.
}

// New returns a launcher.
func New(cfg Config) *Launcher {
	l := &Launcher{cfg: cfg, stopping: make(map[name.ID]bool), running: make(launchSets), borrowing: make(launchSets)}
	l.pageOuts = make(chan struct{}, maxPageOuts)
	l.restarts = make(chan struct{}, maxRestarts)
	l.attached, l.detach = context.WithCancel(context.Background())
	l.hurried, l.hurry = context.WithCancel(context.Background())
	return l
}

// StartServer implements [supervisor.Launcher].
func (l *Launcher) StartServer(spec supervisor.LaunchSpec) supervisor.Server {
	if spec.Resolved.Release.Manifest.HasReplicas() {
		set := l.newReplicaSet(spec)
		l.work.Go(func() { set.run(spec.Replicas) })
		return set
	}
	s := l.newServer(spec)
	l.work.Go(func() { s.spawnAndRun(s) })
	return s
}

// StartAux implements [supervisor.Launcher].
func (l *Launcher) StartAux(spec supervisor.LaunchSpec) supervisor.Auxiliary {
	a := &auxiliary{launch: l.newLaunch(spec)}
	l.work.Go(func() { a.spawnAndRun(a) })
	return a
}

// Check implements [supervisor.Launcher].
func (l *Launcher) Check(r catalog.Resolved, copyAhead bool, done func(error)) {
	l.inBackground(done, func(ctx context.Context) error {
		if err := l.cfg.ReleaseCache.Fetch(ctx, r.Release); err != nil {
			return supervisor.InfraError{Err: err}
		}
		err := l.cfg.Workspace.Prepare(ctx, r)
		l.cfg.Data.LookForData(r.Instance) // Whether the instance has data decides between a hold and an overlap.
		if err == nil && copyAhead && r.Release.Manifest.Deploy.Snapshot {
			l.cfg.Data.CopyAhead(ctx, r)
		}
		return err
	})
}

// Undo implements [supervisor.Launcher].
func (l *Launcher) Undo(r catalog.Resolved, attempt name.ID, done func(error)) {
	failed := func(err error) {
		if err != nil {
			done(err)
		}
	}
	l.inBackground(failed, func(ctx context.Context) error { return l.cfg.Data.Undo(ctx, r, attempt, func() { done(nil) }) })
}

// inBackground runs do on a goroutine, and passes its result to done. The work is cancelled by
// Hurry and by Detach, so it must be work that a successor would do again.
func (l *Launcher) inBackground(done func(error), do func(context.Context) error) {
	l.work.Go(func() {
		ctx, cancel := context.WithCancel(l.hurried)
		defer cancel()
		defer context.AfterFunc(l.attached, cancel)()
		done(do(ctx))
	})
}

// DropCache implements [supervisor.Launcher].
func (l *Launcher) DropCache(id name.ID) error {
	if l.cfg.Forget == nil {
		return nil
	}
	return l.cfg.Forget(id)
}

// Forget implements [supervisor.Launcher].
func (l *Launcher) Forget(id name.ID) error {
	l.portless.Delete(id)
	if err := l.DropCache(id); err != nil {
		return err
	}
	return l.cfg.Logs.Remove(id)
}

// Hurry implements [supervisor.Launcher].
func (l *Launcher) Hurry() { l.hurry() }

// Wait implements [supervisor.Launcher].
func (l *Launcher) Wait() { l.work.Wait() }
