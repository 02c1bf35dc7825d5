package deploy

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// maxRehearsing is how many copies of data one node rehearses on at once, whatever deploy.concurrency says.
const maxRehearsing = 8

// rehearsal asks a node to check, or to carry out, its part in a rehearsal.
type rehearsal struct {
	App      name.App      `json:"app"`
	Channel  name.Channel  `json:"channel"`
	Release  name.Release  `json:"release"`
	Instance name.Instance `json:"instance,omitzero"` // the instance to rehearse; empty for a check
}

// Rehearse runs a release's migration on a copy of the data of each of a channel's followers, on that follower's
// node. It changes nothing, and one follower's failure does not stop it. It calls emit for each, one call at a time.
func (c *Controller) Rehearse(ctx context.Context, app name.App, channel name.Channel, number name.Release, emit func(types.Rehearsed) error) error {
	if _, err := c.cfg.Lookup.Channel(app, channel); err != nil {
		return err
	}
	release, followers := c.cfg.Catalog.Release(app, number), c.cfg.Lookup.Followers(app, channel)
	switch {
	case release == nil:
		return lookup.ErrNoRelease(app, number)
	case len(followers) == 0:
		return fault.Conflict.Errorf("no instance follows channel %s of %s, so there is nothing to rehearse on", channel, app)
	}
	if err := release.Manifest.CheckRehearsable(); err != nil {
		return err
	}
	asked, byNode := rehearsal{App: app, Channel: channel, Release: number}, make(map[name.ID][]name.Instance)
	for _, i := range followers {
		byNode[i.Node] = append(byNode[i.Node], i.Name)
	}
	replies := c.calls.checkRehearsal.CallAll(ctx, slices.Sorted(maps.Keys(byNode)), asked)
	for _, reply := range replies {
		if reply.Err != nil && !errors.Is(reply.Err, rpc.ErrSilent) {
			return reply.Err
		}
	}
	var emitting sync.Mutex
	report := func(r types.Rehearsed) error {
		emitting.Lock()
		defer emitting.Unlock()
		r.Total = len(followers)
		return emit(r)
	}
	nodes, ctx := errgroup.WithContext(ctx)
	atOnce := min(release.Manifest.Deploy.Concurrency, maxRehearsing)
	for _, reply := range replies {
		nodes.Go(func() error {
			return wait.ForEach(ctx, atOnce, slices.Sorted(slices.Values(byNode[reply.Node])), func(ctx context.Context, n name.Instance) error {
				outcome := c.rehearseOn(ctx, reply, asked, n)
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				return report(outcome)
			})
		})
	}
	return nodes.Wait()
}

// rehearseOn has a node rehearse one instance, unless that node did not answer the check.
func (c *Controller) rehearseOn(ctx context.Context, checked rpc.Reply[rpc.None], asked rehearsal, n name.Instance) (outcome types.Rehearsed) {
	asked.Instance = n
	err := checked.Err
	if err == nil {
		outcome, err = c.calls.rehearse.Call(ctx, checked.Node, asked)
	}
	if err != nil {
		outcome = types.Rehearsed{Outcome: types.RehearsalUntried, Detail: err.Error()}
	}
	outcome.Instance = n
	return outcome
}

// checkRehearsalHere makes the release ready on this node, and refuses the rehearsal if the
// variables of any follower here name a database server.
func (c *Controller) checkRehearsalHere(ctx context.Context, asked rehearsal) (rpc.None, error) {
	release := c.cfg.Catalog.Release(asked.App, asked.Release)
	if release == nil {
		return rpc.None{}, lookup.ErrNoRelease(asked.App, asked.Release)
	}
	for _, i := range c.cfg.Lookup.Followers(asked.App, asked.Channel) {
		if r, exists := c.cfg.Catalog.Resolve(i.Name); exists && r.Node == c.cfg.Lookup.Self() {
			if err := c.checkNoOutsideDatabase(c.asDeployed(r, release)); err != nil {
				return rpc.None{}, err
			}
		}
	}
	return rpc.None{}, c.cfg.Releases.Ensure(ctx, release)
}

// asDeployed returns an instance as it would be after the promotion of a release: with the
// staged secrets that would take effect. See [secrets.Controller.ApplyStaged].
func (c *Controller) asDeployed(r catalog.Resolved, release *catalog.Release) catalog.Resolved {
	r.Release = release
	r.OwnSecrets.Live = r.OwnSecrets.Next()
	if r.AppSecrets.Staged == nil {
		return r
	}
	if r.Channel == name.Stable || r.OwnsChannel() || len(c.cfg.Lookup.Followers(release.App, r.Channel)) >= c.cfg.Catalog.CountLasting(release.App) {
		r.AppSecrets.Live = r.AppSecrets.Next()
	}
	return r
}

// outsideDatabase matches a variable, as NAME=VALUE, that usually names a database server.
var outsideDatabase = regexp.MustCompile(`(?i)` + strings.Join([]string{
	`^PG(HOST|HOSTADDR|DATABASE|SERVICE)=.`,
	`^\w*(DB|DATABASE|POSTGRES|POSTGRESQL|MYSQL|MONGO|MSSQL)_+(CONNECTION_+)?(HOST|HOSTNAME|SERVER|SOCKET)=.`,
	`^[^=]*=(jdbc:)?(postgres|postgresql|postgis|mysql|mysql2|trilogy|mariadb|mongodb|mssql|sqlserver|oracle|cockroachdb|clickhouse|libsql|ecto)(\+\w+)?://`,
	`^[^=]*=jdbc:oracle:`,
	`=.*@(tcp|unix)\(.*\)/`,             // Go's MySQL driver
	`=(.* )?dbname=`,                    // libpq's keywords
	`[=;] *(database|initial catalog)=`, // ADO.NET and ODBC
}, "|"))

func (c *Controller) checkNoOutsideDatabase(r catalog.Resolved) error {
	variables, err := c.cfg.Workspace.Variables(r)
	if at := slices.IndexFunc(variables, outsideDatabase.MatchString); at >= 0 {
		variable, _, _ := strings.Cut(variables[at], "=")
		return fault.Conflict.Errorf("the migration cannot be rehearsed, as the variable %s of %s names a database server, whose data torpor cannot copy", variable, r.Name)
	}
	return err
}
