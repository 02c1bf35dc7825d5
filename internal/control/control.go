// Package control is what users can ask of a node: to ship and promote
// releases, add and remove instances, set secrets, give orders and explain.
// Its request and result types are the API's JSON.
package control

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/keys"
	"github.com/torpor-host/torpor/internal/logs"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/route"
	"github.com/torpor-host/torpor/internal/runner"
	"github.com/torpor-host/torpor/internal/supervisor"
	"github.com/torpor-host/torpor/internal/timers"
	"github.com/torpor-host/torpor/internal/workspace"
)

// Config holds what a [Control] works with.
type Config struct {
	Node       string // the node's name
	Catalog    *catalog.Catalog
	Journal    *journal.Journal
	Keys       *keys.Keys
	Logs       *logs.Store
	Routes     *route.Table
	Runner     runner.Runner
	Site       route.Site
	Supervisor *supervisor.Supervisor
	Timers     *timers.Service
	Workspace  *workspace.Workspace

	BundleLimits bundle.Limits
	BuildTimeout time.Duration
}

// Control carries out users' requests.
type Control struct {
	cfg      Config
	building chan struct{} // holds a token for each build under way
	files    fileLocks
}

// New returns a Control.
func New(cfg Config) *Control {
	return &Control{cfg: cfg, building: make(chan struct{}, max(2, runtime.NumCPU()))}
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

// Autosleep returns the node's setting.
func (c *Control) Autosleep() journal.Autosleep { return c.cfg.Supervisor.Autosleep() }

// SetAutosleep changes the node's setting.
func (c *Control) SetAutosleep(ctx context.Context, a journal.Autosleep) error {
	return c.cfg.Supervisor.SetAutosleep(ctx, a)
}

// Events reads the journal, which also remembers instances that have been removed.
func (c *Control) Events(ctx context.Context, q journal.Query, emit func([]journal.Event) error) error {
	if _, unknown := c.resolve(q.Instance); q.Instance != "" && unknown != nil {
		last, err := c.lastEvents(ctx, q.Instance, 1)
		if err != nil || len(last) == 0 {
			return errors.Join(err, unknown)
		}
	}
	return c.cfg.Journal.Events(ctx, q, emit)
}

func (c *Control) lastEvents(ctx context.Context, n name.Instance, count int) (events []journal.Event, err error) {
	err = c.cfg.Journal.Events(ctx, journal.Query{Instance: n, Last: count}, func(page []journal.Event) error {
		events = append(events, page...)
		return nil
	})
	return events, err
}

// Logs reads an instance's log, as [logs.Store.Read] does. It calls emit at least once.
func (c *Control) Logs(ctx context.Context, n name.Instance, last int, follow bool, emit func([]logs.Line) error) error {
	r, err := c.resolve(n)
	if err != nil {
		return err
	}
	c.cfg.Supervisor.FlushOutput(r.ID)
	if err := emit(nil); err != nil {
		return err
	}
	return c.cfg.Logs.Read(ctx, r.ID, last, follow, emit)
}
