// Package status reports on instances and changes nothing: their status, why they are awake, their
// events, logs and history, and how far a deploy has come. Start with describe.go.
package status

import (
	"context"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/uptime"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// Config holds what a [Controller] works with.
type Config struct {
	Lookup *lookup.Finder

	Catalog    *catalog.Catalog
	Data       *datadir.Records
	DataGroups *datadir.Groups
	Cluster    *membership.Cluster // nil on a node that stands alone
	Ownership  *ownership.Service  // nil on a node that stands alone
	Peers      *rpc.Network
	Journal    Journal
	History    Days
	Meter      *meter.Meter
	Logs       *logs.Store
	Routes     *route.Table
	Runner     runner.Runner
	Site       route.Site
	Supervisor *supervisor.Supervisor
	Timers     *timers.Service
	Workspace  *workspace.Workspace
}

// Journal is the part of [journal.Journal] that users ask about.
type Journal interface {
	Events(context.Context, journal.Query, func([]journal.Event) error) error
	EventPage(context.Context, journal.Query, journal.Cursor) (journal.Page, error)
	Runs(context.Context, name.ID) ([]journal.Run, error)
	Flush(context.Context) error
}

// Controller answers users' questions.
type Controller struct {
	cfg   Config
	calls calls
}

// calls lists what this package asks of other nodes.
type calls struct {
	activity rpc.Method[rpc.None, nodeActivity]
	events   rpc.Method[eventsWanted, journal.Page]
	progress rpc.Method[progressWanted, types.Progress]
	quote    rpc.Method[outputRequest, *types.Failure]
	statuses rpc.Method[statusesWanted, map[name.Instance]types.Status]
	strips   rpc.Method[[]name.Instance, map[name.Instance]uptime.Strip]
}

// New returns a Controller, which also answers the calls of other nodes.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg}
	c.calls = calls{
		activity: rpc.Define(cfg.Peers, "activity", rpc.StaleRead, c.ownActivity),
		events:   rpc.Define(cfg.Peers, "events", rpc.StaleRead, c.eventPage),
		progress: rpc.Define(cfg.Peers, "progress", rpc.Read, c.ownProgress),
		quote:    rpc.Define(cfg.Peers, "quote", rpc.StaleRead, c.quoteHere),
		statuses: rpc.Define(cfg.Peers, "statuses", rpc.StaleRead, c.ownStatuses),
		strips:   rpc.Define(cfg.Peers, "strips", rpc.StaleRead, c.ownStrips),
	}
	return c
}
