// Package supervisor runs a node's instances. It feeds events to [lifecycle.Step], which
// decides, and carries out the resulting effects on the gate, the journal and the
// launcher. Read instance.go first, for that loop, and then effects.go.
//
// The package has no goroutine and does no I/O of its own, so a simulation can run it unchanged.
//
// An instance is live while it has something to do: it then has a gate, a state and perhaps a timer in memory.
// A sleeping instance is only its catalog entry and a few facts, with no timer, socket or file.
//
// Locks are taken in this order: Supervisor.declaring, instance.mu, app.mu, Supervisor.mu.
package supervisor

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Config has the dependencies of a [Supervisor].
type Config struct {
	Catalog   catalog.Part
	Journal   Journal
	Launcher  Launcher
	Timers    Timers
	Data      Data
	WaitQueue *gate.WaitQueue
	Log       *slog.Logger
	Mirror    StateMirror // nil outside a cluster

	// Inherited is the state that a predecessor handed over in an upgrade, if any.
	// EndInheritedStreams asks that predecessor to end its streams to a server, and must not block.
	Inherited           HandoffState
	EndInheritedStreams func(server name.ID)

	// After and NewID default to [time.AfterFunc] and [name.NewID].
	After func(time.Duration, func()) (stop func() bool)
	NewID func() name.ID
}

// Journal stores facts durably. See [journal.Journal].
type Journal interface {
	Facts(context.Context) (map[name.ID]lifecycle.Facts, error)
	AppRollouts(context.Context) (map[name.App]rollout.AppState, error)
	Append(journal.Entry) error
	Flush(context.Context) error
	Forget(context.Context, []name.ID) error
	Autosleep(context.Context) (journal.Autosleep, error)
	SetAutosleep(context.Context, journal.Autosleep) error
}

// Data knows which instances have files. See [datadir.Records].
type Data interface {
	// HasData must not block.
	HasData(instance name.ID) bool
	// FindData is like HasData, but first reads the directory of a running instance.
	FindData(instance name.ID) bool
}

// StateMirror copies the facts of instances with failover to the cluster,
// so that another node can take over.
type StateMirror interface {
	// MirrorFacts is called for each write of facts to the journal, and must not block. It returns
	// the callback that the journal calls in place of done. done may be nil.
	MirrorFacts(r catalog.Resolved, before, after lifecycle.Facts, done func(error)) func(error)
}

// Timers keeps the instances' timers. See [timers.Service].
type Timers interface {
	Declare(iter.Seq[catalog.Resolved]) (wrote bool)
	Remove([]name.ID)
	Earliest(name.ID) lifecycle.Timers
	SetAlarm(*catalog.Instance, lifecycle.Alarm)
}

// Supervisor runs a node's instances.
type Supervisor struct {
	cfg         Config
	adoptedJobs sync.Map // adoptedJobs maps a jobKey to its *launchEntry, until the job's tick is delivered again.

	countFailures atomic.Pointer[FailureCounter] // countFailures is nil until [Supervisor.CountFailuresWith] is called.

	stopTurns chan struct{} // stopTurns has a token for each hibernator that is stopping.

	handedOver atomic.Bool
	carrying   sync.Mutex // guards carried
	// carried has, by server launch, a pass for each request that the predecessor is still serving.
	carried map[name.ID][]*gate.Pass[*proxy.Upstream]

	settingAutosleep sync.Mutex // settingAutosleep serializes SetAutosleep.
	declaring        sync.Mutex // declaring serializes the declaring of timers, so that older timers never replace newer ones.

	mu   sync.RWMutex // guards the rest
	apps map[name.App]*app
	live map[name.ID]*instance
	// resting has the facts of the instances that are not live. They are interned,
	// since most instances have equal facts.
	resting               map[name.ID]unique.Handle[lifecycle.Facts]
	autosleep             journal.Autosleep
	shuttingDown, hurried bool
	leaseLost             bool
}

func newSupervisor(cfg Config) *Supervisor {
	if cfg.After == nil {
		cfg.After = func(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }
	}
	if cfg.NewID == nil {
		cfg.NewID = name.NewID
	}
	return &Supervisor{
		cfg: cfg, stopTurns: make(chan struct{}, maxStopTurns), apps: make(map[name.App]*app), live: make(map[name.ID]*instance),
		resting: make(map[name.ID]unique.Handle[lifecycle.Facts]), carried: make(map[name.ID][]*gate.Pass[*proxy.Upstream]),
	}
}

// Autosleep returns the node's autosleep setting.
func (s *Supervisor) Autosleep() journal.Autosleep {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.autosleep
}

// SetAutosleep stores the node's autosleep setting and applies it.
func (s *Supervisor) SetAutosleep(ctx context.Context, a journal.Autosleep) error {
	s.settingAutosleep.Lock()
	defer s.settingAutosleep.Unlock()
	if err := s.cfg.Journal.SetAutosleep(ctx, a); err != nil {
		return err
	}
	s.setForAll(func() { s.autosleep = a })
	for _, app := range s.cfg.Catalog.Apps() {
		s.app(app).refreshAll()
	}
	return nil
}

// Shutdown drains and stops every launch. Once ctx ends, it kills the launches that remain.
func (s *Supervisor) Shutdown(ctx context.Context) {
	s.setForAll(func() { s.shuttingDown = true })
	stopHurrying := context.AfterFunc(ctx, func() {
		s.cfg.Launcher.Hurry()
		s.setForAll(func() { s.hurried = true })
	})
	defer stopHurrying()
	s.cfg.Launcher.Wait()
}

// SetLeaseLost tells the supervisor whether the node has lost its lease. While the
// node is fenced, no instance with data.failover runs.
func (s *Supervisor) SetLeaseLost(leaseLost bool) { s.setForAll(func() { s.leaseLost = leaseLost }) }

// setForAll changes one of the node's settings, and reconfigures the live instances.
func (s *Supervisor) setForAll(set func()) {
	s.mu.Lock()
	set()
	s.mu.Unlock()
	for _, i := range s.liveInstances("") {
		i.reconfigure()
	}
}

// liveInstances returns the live instances of an app, sorted by name. An empty app means all apps.
func (s *Supervisor) liveInstances(app name.App) []*instance {
	s.mu.RLock()
	all := slices.Collect(maps.Values(s.live))
	s.mu.RUnlock()
	all = slices.DeleteFunc(all, func(i *instance) bool { return app != "" && i.name.App() != app })
	slices.SortFunc(all, func(a, b *instance) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.id, b.id)) })
	return all
}

// lookup returns an instance if it is live, and nil otherwise.
func (s *Supervisor) lookup(id name.ID) *instance {
	i, _ := s.find(id)
	return i
}

// find returns the instance if it is live. Otherwise it returns nil and the instance's facts.
func (s *Supervisor) find(id name.ID) (*instance, lifecycle.Facts) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if i := s.live[id]; i != nil {
		return i, lifecycle.Facts{}
	}
	return nil, s.restingFacts(id)
}

// restingFacts returns the facts of an instance that is not live. The caller holds s.mu.
func (s *Supervisor) restingFacts(id name.ID) lifecycle.Facts {
	if facts, ok := s.resting[id]; ok {
		return facts.Value()
	}
	return lifecycle.Facts{}
}
