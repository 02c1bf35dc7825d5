// Package control carries out what users ask of a node. Each use case is a package below this one,
// with only the dependencies that it uses, and this package puts them together. The requests and
// results are those of the API, in package types.
//
// A node that stands alone makes the same calls between nodes as one in a cluster, to itself.
// So each use case has one path.
package control

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/control/accounting"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/clusterview"
	"github.com/torpor-host/torpor/internal/server/control/data"
	"github.com/torpor-host/torpor/internal/server/control/deploy"
	"github.com/torpor-host/torpor/internal/server/control/instances"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/server/control/nodes"
	"github.com/torpor-host/torpor/internal/server/control/pushes"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/server/control/secrets"
	"github.com/torpor-host/torpor/internal/server/control/settings"
	"github.com/torpor-host/torpor/internal/server/control/status"
	"github.com/torpor-host/torpor/internal/server/control/traefik"
	"github.com/torpor-host/torpor/internal/server/control/workers"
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
	History      status.Days
	Meter        *meter.Meter
	Usage        *journal.Journal // keeps what instances have used
	Files        releases.Files
	Images       releases.Images
	Root         *keys.Root
	Keys         *keys.Keys
	Logs         *logs.Store
	Ports        *tcp.Publisher
	Routes       *route.Table
	Capabilities func(context.Context) []membership.Capability // of this node
	Runner       runner.Runner
	Site         route.Site
	State        nodes.State
	Supervisor   *supervisor.Supervisor
	Timers       *timers.Service
	Workspace    *workspace.Workspace

	BundleLimits bundle.Limits
	BuildTimeout time.Duration
	KeepReleases int // how many of each app's newest releases are never pruned
	Log          *slog.Logger
}

// Journal is the part of the node's journal that the use cases read and add to.
type Journal interface {
	auth.Journal
	status.Journal
}

// Control has a node's use cases. Each may use only the use cases that are listed before it.
type Control struct {
	Lookup     *lookup.Finder
	Auth       *auth.Controller
	Status     *status.Controller
	Releases   *releases.Controller
	Secrets    *secrets.Controller
	Settings   *settings.Controller
	Data       *data.Controller
	Instances  *instances.Controller
	Deploy     *deploy.Controller
	Pushes     *pushes.Controller
	Accounting *accounting.Controller
	Nodes      *nodes.Controller
	Workers    *workers.Controller
	Traefik    *traefik.Controller
}

// New returns a Control.
func New(cfg Config) *Control {
	c := new(Control)
	c.Lookup = lookup.New(lookup.Config{
		Node: cfg.Node, Catalog: cfg.Catalog, Cluster: cfg.Cluster, Ownership: cfg.Ownership, Peers: cfg.Peers,
	})
	c.Auth = auth.New(auth.Config{
		Lookup: c.Lookup, Catalog: cfg.Catalog, Peers: cfg.Peers, Journal: cfg.Journal, Keys: cfg.Keys, Log: cfg.Log,
	})
	views := clusterview.New(clusterview.Config{
		Lookup: c.Lookup, Catalog: cfg.Catalog, Peers: cfg.Peers, Journal: cfg.Journal, Supervisor: cfg.Supervisor,
	})
	c.Status = status.New(status.Config{
		Lookup: c.Lookup, Catalog: cfg.Catalog, Data: cfg.Data.Records, DataGroups: cfg.Data.Groups, Cluster: cfg.Cluster, Ownership: cfg.Ownership,
		Peers: cfg.Peers, Journal: cfg.Journal, History: cfg.History, Meter: cfg.Meter, Logs: cfg.Logs,
		Routes: cfg.Routes, Runner: cfg.Runner, Site: cfg.Site, Supervisor: cfg.Supervisor, Timers: cfg.Timers,
		Workspace: cfg.Workspace,
	})
	c.Releases = releases.New(releases.Config{
		Lookup: c.Lookup, Views: views, Catalog: cfg.Catalog, Cluster: cfg.Cluster, ReleaseCache: cfg.ReleaseCache,
		Peers: cfg.Peers, Journal: cfg.Journal, Files: cfg.Files, Images: cfg.Images, Ports: cfg.Ports,
		Workspace: cfg.Workspace, KeepReleases: cfg.KeepReleases, Log: cfg.Log,
	})
	c.Secrets = secrets.New(secrets.Config{
		Lookup: c.Lookup, Releases: c.Releases, Catalog: cfg.Catalog, Peers: cfg.Peers, Keys: cfg.Keys,
		Supervisor: cfg.Supervisor,
	})
	c.Settings = settings.New(settings.Config{
		Lookup: c.Lookup, Catalog: cfg.Catalog, Ownership: cfg.Ownership, Routes: cfg.Routes, Runner: cfg.Runner, Capabilities: cfg.Capabilities,
	})
	c.Data = data.New(data.Config{
		Lookup: c.Lookup, Peers: cfg.Peers, Data: cfg.Data, BundleLimits: cfg.BundleLimits,
	})
	c.Instances = instances.New(instances.Config{
		Lookup: c.Lookup, Views: views, Status: c.Status, Releases: c.Releases, Secrets: c.Secrets,
		Catalog: cfg.Catalog, Data: cfg.Data.Records, Transfers: cfg.Data.Transfers, Cluster: cfg.Cluster, Ownership: cfg.Ownership, Peers: cfg.Peers,
		Journal: cfg.Journal, Routes: cfg.Routes, Site: cfg.Site, Supervisor: cfg.Supervisor, Timers: cfg.Timers,
		Workspace: cfg.Workspace, Log: cfg.Log,
	})
	c.Deploy = deploy.New(deploy.Config{
		Lookup: c.Lookup, Views: views, Status: c.Status, Releases: c.Releases, Secrets: c.Secrets, Settings: c.Settings, Snapshots: c.Data,
		Instances: c.Instances, Catalog: cfg.Catalog, Data: cfg.Data, Cluster: cfg.Cluster,
		ReleaseCache: cfg.ReleaseCache, Peers: cfg.Peers, Images: cfg.Images, Root: cfg.Root.OrProxy(), Ports: cfg.Ports,
		Runner: cfg.Runner, Site: cfg.Site, Supervisor: cfg.Supervisor, Workspace: cfg.Workspace,
		BundleLimits: cfg.BundleLimits, BuildTimeout: cfg.BuildTimeout,
	})
	c.Pushes = pushes.New(pushes.Config{Releases: c.Releases, Catalog: cfg.Catalog, Workspace: cfg.Workspace, Limits: cfg.BundleLimits, Log: cfg.Log})
	c.Accounting = accounting.New(accounting.Config{
		Lookup: c.Lookup, Catalog: cfg.Catalog, Peers: cfg.Peers, Journal: cfg.Usage, Meter: cfg.Meter, Data: cfg.Data.Snapshots, Log: cfg.Log,
	})
	c.Nodes = nodes.New(nodes.Config{
		Accounting: c.Accounting,
		Lookup:     c.Lookup, Releases: c.Releases, Root: cfg.Root, Keys: cfg.Keys, Node: cfg.Node, Version: cfg.Version,
		Catalog: cfg.Catalog, Data: cfg.Data.Records, Cluster: cfg.Cluster, Ownership: cfg.Ownership, Peers: cfg.Peers,
		Journal: cfg.Journal, State: cfg.State, Supervisor: cfg.Supervisor, Workspace: cfg.Workspace,
	})
	c.Workers = workers.New(workers.Config{
		Lookup: c.Lookup, Instances: c.Instances, Catalog: cfg.Catalog, Cluster: cfg.Cluster, ReleaseCache: cfg.ReleaseCache,
		Peers: cfg.Peers, Log: cfg.Log,
	})
	c.Traefik = traefik.New(traefik.Config{Catalog: cfg.Catalog, Routes: cfg.Routes, Site: cfg.Site})
	return c
}

// Run does the use cases' background work until ctx ends.
func (c *Control) Run(ctx context.Context) {
	var all sync.WaitGroup
	all.Go(func() { c.Releases.Run(ctx) })
	all.Go(func() { c.Instances.Run(ctx) })
	all.Go(func() { c.Accounting.Run(ctx) })
	all.Wait()
}
