// Package control is what users can ask of a node: to ship and promote
// releases, add and remove instances, set secrets, give orders and explain.
// Its request and result types are the API's JSON.
package control

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/uptime"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// Config holds what a [Control] works with.
type Config struct {
	Node         string // the node's name
	Version      string // of torpor
	Catalog      *catalog.Catalog
	Data         *datadir.Service
	Cluster      *membership.Cluster // nil on a node that stands alone
	Ownership    *ownership.Service  // nil on a node that stands alone
	ReleaseCache *releasecache.Cache // nil if the bucket is in the state directory
	Peers        *rpc.Network
	Journal      Journal
	History      Days
	Meter        *meter.Meter
	Files        Files
	Images       Images
	Root         *keys.Root
	Keys         *keys.Keys
	Logs         *logs.Store
	Ports        *tcp.Publisher
	Routes       *route.Table
	Runner       runner.Runner
	Site         route.Site
	State        State
	Supervisor   *supervisor.Supervisor
	Timers       *timers.Service
	Workspace    *workspace.Workspace

	BundleLimits bundle.Limits
	BuildTimeout time.Duration
	KeepReleases int // how many of each app's newest releases are never pruned
	Log          *slog.Logger
}

// Journal is the part of [journal.Journal] that users ask about and add to.
type Journal interface {
	Append(journal.Entry) error
	Events(context.Context, journal.Query, func([]journal.Event) error) error
	EventPage(context.Context, journal.Query, journal.Cursor) (journal.Page, error)
	Runs(context.Context, name.ID) ([]journal.Run, error)
	Flush(context.Context) error
}

// Days is the part of [journal.Journal] that knows how instances have spent their time.
type Days interface {
	Days(context.Context, []name.Instance) (map[name.Instance]uptime.Day, error)
}

// Files is the part of [workspace.Workspace] that looks after finished releases.
type Files interface {
	Verify(context.Context, *catalog.Release) error
	RemoveRelease(*catalog.Release) error
	RetireViews(app name.App, wanted func(release, instance name.ID) bool) error
	Sweep(name.App) error
	Prune(app name.App, keep []name.ID) error
}

// Control carries out users' requests.
type Control struct {
	cfg         Config
	calls       calls
	codes       codes
	signIns     signIns
	removals    removals
	builds      *buildQueue
	files       fileLocks
	pending     pendingPreviews
	pruning     pruning
	maintenance maintenanceLock
	renewed     chan struct{} // has a token when a preview's time has been set
	swept       sync.Once     // Run comes again after a failed upgrade, when a removal may be under way.
}

// New returns a Control.
func New(cfg Config) *Control {
	c := &Control{
		cfg: cfg, builds: newBuildQueue(max(2, runtime.NumCPU())),
		renewed: make(chan struct{}, 1),
		pruning: pruning{added: make(chan struct{}, 1), apps: make(map[name.App]bool)},
	}
	c.removals.due = make(chan struct{}, 1)
	c.calls = c.defineCalls(cfg.Peers)
	return c
}

// Run does what nobody asks for, until ctx ends: it prunes, removes previews whose time is up
// and dependencies that a crash left behind, and does this node's part in other nodes' changes.
func (c *Control) Run(ctx context.Context) {
	var all sync.WaitGroup
	all.Go(func() { c.clearWhenDue(ctx) })
	all.Go(func() { c.pruneWhenDue(ctx) })
	all.Go(func() { c.expirePreviews(ctx) })
	all.Go(func() { c.swept.Do(func() { c.removeOrphans(ctx) }) })
	c.cfg.ReleaseCache.Run(ctx, c.discardCopies)
	all.Wait()
}

func (c *Control) resolve(n name.Instance) (catalog.Resolved, error) {
	r, ok := c.cfg.Catalog.Resolve(n)
	if !ok {
		return r, fault.NotFound.Errorf("there is no instance %s; `torpor ls` lists them", n)
	}
	return r, nil
}

func errNoApp(app name.App) error {
	return fault.NotFound.Errorf("there is no app %s; `torpor deploy` makes one", app)
}

// Autosleep reports whether the node puts apps to sleep, and wakes them, by itself.
func (c *Control) Autosleep() journal.Autosleep { return c.cfg.Supervisor.Autosleep() }

// SetAutosleep changes what [Control.Autosleep] reports.
func (c *Control) SetAutosleep(ctx context.Context, a journal.Autosleep) error {
	return c.cfg.Supervisor.SetAutosleep(ctx, a)
}

// Logs reads an instance's log, as [logs.Store.Read] does. It calls emit at least once.
func (c *Control) Logs(ctx context.Context, n name.Instance, last int, follow bool, emit func([]logs.Line) error) error {
	r, err := c.resolveOwned(n)
	if err != nil {
		return err
	}
	if follow && c.cfg.Ownership != nil {
		owned, release := c.cfg.Ownership.WhileOwned(ctx, r.Instance)
		defer release()
		err = c.readLogs(owned, r, last, follow, emit)
		if ctx.Err() == nil && owned.Err() != nil {
			err = context.Cause(owned)
		}
		return err
	}
	return c.readLogs(ctx, r, last, follow, emit)
}

func (c *Control) readLogs(ctx context.Context, r catalog.Resolved, last int, follow bool, emit func([]logs.Line) error) error {
	c.cfg.Supervisor.FlushOutput(r.ID)
	if err := emit(nil); err != nil {
		return err
	}
	return c.cfg.Logs.Read(ctx, r.ID, last, follow, emit)
}
