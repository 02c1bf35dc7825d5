// Package accounting records what instances use, and reports it for billing.
//
// Each node keeps in its own journal what was used while it owned an instance, and a report adds up all nodes
// (report.go). So nothing has to travel in a move. A node that leaves the cluster gives its figures to another (adopt.go).
package accounting

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// flushEvery is the finest period that usage is kept for, and the most that a crash can lose.
	flushEvery = time.Minute
	// tidyEvery is how often sizes are measured, and old usage is merged.
	tidyEvery = time.Hour
)

// Config holds what a [Controller] works with.
type Config struct {
	Lookup  *lookup.Finder
	Catalog *catalog.Catalog
	Peers   *rpc.Network
	Journal *journal.Journal
	Meter   *meter.Meter
	Data    *datadir.Snapshots
	Log     *slog.Logger
}

// Controller does a node's accounting.
type Controller struct {
	cfg   Config
	calls calls

	mu    sync.Mutex // held during a flush
	since time.Time  // when the tally was last emptied
}

// calls lists what this package asks of other nodes.
type calls struct {
	usage   rpc.Method[journal.Period, nodeUsage]
	history rpc.Method[time.Time, historyPage]
	adopt   rpc.Method[name.ID, rpc.None]
	forget  rpc.Method[name.ID, rpc.None]
}

// New returns a Controller, which also answers the calls of other nodes.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg, since: time.Now()}
	// These have the kind Write only because a long period can take longer than a read is given.
	c.calls = calls{
		usage:   rpc.Define(cfg.Peers, "usage", rpc.Write, c.ownUsage),
		history: rpc.Define(cfg.Peers, "usage-history", rpc.Write, c.ownHistory),
		adopt:   rpc.Define(cfg.Peers, "adopt-usage", rpc.Write, c.adopt),
		forget:  rpc.Define(cfg.Peers, "forget-usage", rpc.Write, c.forget),
	}
	return c
}

// Run records usage at the end of each minute, and measures sizes once an hour, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var tidying sync.WaitGroup
	defer tidying.Wait()
	tidying.Go(func() {
		for wait.For(ctx, tidyEvery) == nil {
			c.warnOf(errors.Join(c.measure(ctx, ""), c.cfg.Journal.ThinUsage(ctx, time.Now())))
		}
	})
	for wait.For(ctx, time.Until(time.Now().Truncate(flushEvery).Add(flushEvery))) == nil {
		c.Flush()
	}
}

// Flush writes what has been used since the last call. The node calls it before it closes the journal.
// What cannot be written stays in the tally, for the next call.
func (c *Controller) Flush() { c.warnOf(c.flush()) }

func (c *Controller) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	minute := c.since.Truncate(flushEvery)
	c.since = time.Now()
	var all []journal.Usage
	for n, used := range c.cfg.Meter.TakeUse() {
		all = append(all, journal.Usage{At: minute, Instance: n, Use: *used})
	}
	err := c.cfg.Journal.AddUsage(context.Background(), all, nil)
	if err != nil {
		for _, u := range all {
			c.cfg.Meter.Tally().Add(u.Instance, u.Use)
		}
	}
	return err
}

func (c *Controller) warnOf(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		c.cfg.Log.Warn("the figures for `torpor usage` are not up to date", "error", err)
	}
}
