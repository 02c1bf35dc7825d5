package status

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	// listBatch is how many instances the other nodes are asked about at once.
	listBatch = 1000
	// statusTimeout is how long a request for one status waits for an instance that is moving.
	statusTimeout = 2 * time.Second
)

// Status returns one instance's status. It asks the node that owns the instance.
func (c *Controller) Status(ctx context.Context, n name.Instance) (types.Status, error) {
	for asked := name.ID(0); ; {
		r, err := c.cfg.Lookup.Resolve(n)
		if err != nil {
			return types.Status{}, err
		}
		found, err := c.calls.statuses.Call(ctx, r.Node, statusesWanted{Instances: []name.Instance{n}, Full: true})
		if s, ok := found[n]; ok {
			return s, nil
		}
		if now, ok := c.cfg.Catalog.Resolve(n); ok && (now.Node == r.Node || asked != 0) {
			return c.describeUnknown(now, cmp.Or(err, errMoving(n))), nil
		}
		asked = r.Node // The instance has just moved or been removed, so look it up again.
	}
}

func errMoving(n name.Instance) error { return fault.Unavailable.Errorf("%s is moving", n) }

// List returns the status of each of an app's instances, sorted by name. An empty app means every app.
func (c *Controller) List(ctx context.Context, app name.App) (iter.Seq[types.Status], error) {
	apps := c.cfg.Catalog.Apps()
	if app != "" {
		if !slices.Contains(apps, app) {
			return nil, lookup.ErrNoApp(app)
		}
		apps = []name.App{app}
	}
	var names []name.Instance
	for _, app := range apps {
		from := len(names)
		for _, i := range c.cfg.Catalog.Instances(app) {
			names = append(names, i.Name)
		}
		slices.Sort(names[from:])
	}
	return c.statuses(ctx, names, make(map[name.ID]error)), nil
}

// statuses returns the status of each named instance that exists, in the order given. It leaves
// out the details that are slow to find. It does not ask the nodes in silent.
func (c *Controller) statuses(ctx context.Context, names []name.Instance, silent map[name.ID]error) iter.Seq[types.Status] {
	return func(yield func(types.Status) bool) {
		public := c.publicListeners()
		for batch := range slices.Chunk(names, listBatch) {
			others := c.othersStatuses(ctx, batch, silent)
			for _, n := range batch {
				r, exists := c.cfg.Catalog.Resolve(n)
				s, told := others[n]
				switch {
				case !exists:
					continue
				case r.Node == c.cfg.Lookup.Self():
					s = c.describeOwn(r, public)
				case !told:
					s = c.describeUnknown(r, cmp.Or(silent[r.Node], errMoving(n)))
				}
				if !yield(s) {
					return
				}
			}
		}
	}
}

// othersStatuses asks the other nodes for the statuses of their instances. It skips the
// nodes in silent, and adds to silent any node that does not answer.
func (c *Controller) othersStatuses(ctx context.Context, names []name.Instance, silent map[name.ID]error) map[name.Instance]types.Status {
	if c.cfg.Cluster == nil {
		return nil
	}
	byOwner, all := c.cfg.Lookup.ByOwner(names), make(map[name.Instance]types.Status)
	maps.DeleteFunc(byOwner, func(node name.ID, _ []name.Instance) bool { return node == c.cfg.Lookup.Self() || silent[node] != nil })
	ask := func(node name.ID) statusesWanted { return statusesWanted{Instances: byOwner[node]} }
	for _, reply := range c.calls.statuses.CallEach(ctx, slices.Collect(maps.Keys(byOwner)), ask) {
		silent[reply.Node] = reply.Err
		maps.Copy(all, reply.Answer)
	}
	return all
}

type statusesWanted struct {
	Instances []name.Instance `json:"instances"`
	Full      bool            `json:"full,omitzero"`
}

// ownStatuses answers for the wanted instances that this node owns, and leaves out the rest.
func (c *Controller) ownStatuses(ctx context.Context, wanted statusesWanted) (map[name.Instance]types.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var public exposure
	if !wanted.Full {
		public = c.publicListeners()
	}
	all := make(map[name.Instance]types.Status, len(wanted.Instances))
	for _, n := range wanted.Instances {
		if wanted.Full {
			_ = c.cfg.Lookup.AwaitMoveEnd(ctx, n) // If the move does not end in time, the status says why.
		}
		switch r, exists := c.cfg.Catalog.Resolve(n); {
		case !exists || r.Node != c.cfg.Lookup.Self():
		case wanted.Full && c.cfg.Lookup.Owns(r.Instance):
			all[n] = c.describeFully(r, c.cfg.Supervisor.Observe(r))
		default:
			all[n] = c.describeOwn(r, public)
		}
	}
	return all, nil
}

func (c *Controller) describeOwn(r catalog.Resolved, public exposure) types.Status {
	if err := c.cfg.Lookup.CheckOwned(r.Instance); err != nil {
		return c.describeUnknown(r, err)
	}
	s := c.describe(r, c.cfg.Supervisor.Observe(r), false)
	s.PublicListeners = public.of(r.ID)
	return s
}
