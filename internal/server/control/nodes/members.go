package nodes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

var errAlone = fault.Conflict.Errorf("this node stands alone: to make it the first of a cluster, serve it with --catalog etcd://HOST:PORT and --bucket")

// Nodes lists the nodes, sorted by name.
func (c *Controller) Nodes() types.Nodes {
	if c.cfg.Cluster == nil {
		alone := types.Node{Name: c.cfg.Node, Self: true, State: types.NodeUp, FreeMemory: memory.Read().Available, Revision: int64(c.cfg.Catalog.Revision()), Version: c.cfg.Version}
		alone.Instances = c.cfg.Catalog.Owned(0)
		return types.Nodes{Nodes: []types.Node{alone}}
	}
	all := types.Nodes{Nodes: []types.Node{}, Clustered: true}
	for _, m := range c.cfg.Cluster.Members() {
		all.Nodes = append(all.Nodes, c.describeNode(m, c.cfg.Catalog.Owned(m.ID)))
	}
	if err := c.cfg.Cluster.Trouble(); err != nil {
		all.Trouble = err.Error()
	}
	return all
}

func (c *Controller) describeNode(m membership.Member, instances int) types.Node {
	var capabilities []string
	for _, each := range m.Report.Capabilities {
		capabilities = append(capabilities, string(each))
	}
	return types.Node{
		Name: string(m.Name), Self: m.ID == c.cfg.Cluster.Self(), Address: m.Address, State: stateOfNode(m), Draining: m.Draining, Worker: m.Worker, Labels: m.Labels,
		Instances: instances, FreeMemory: m.Report.FreeMemory, Revision: int64(m.Report.Revision), Version: m.Report.Version, Capabilities: capabilities,
	}
}

func stateOfNode(m membership.Member) types.NodeState {
	switch {
	case !m.Live && !m.Reachable:
		return types.NodeDown
	case !m.Live:
		return types.NodeCutOff
	case !m.Reachable:
		return types.NodeUnreachable
	case m.Draining:
		return types.NodeDraining
	}
	return types.NodeUp
}

// member returns the node of that name.
func (c *Controller) member(n name.Node) (membership.Member, error) {
	if c.cfg.Cluster == nil {
		return membership.Member{}, errAlone
	}
	for _, m := range c.cfg.Cluster.Members() {
		if m.Name == n {
			return m, nil
		}
	}
	return membership.Member{}, fault.NotFound.Errorf("there is no node %s; `torpor node ls` lists them", n)
}

// Invite makes a join token. Only a hash of its secret is stored.
func (c *Controller) Invite(ctx context.Context, r types.InvitationRequest) (types.Invitation, error) {
	if c.cfg.Cluster == nil {
		return types.Invitation{}, errAlone
	}
	if r.TTL < 0 || r.TTL == manifest.Never {
		return types.Invitation{}, fault.Invalid.Errorf("a join token's time to live is %s: give a length of time, such as 1h", r.TTL)
	}
	if err := c.cfg.Root.CanSign(); err != nil {
		return types.Invitation{}, err
	}
	expires := time.Now().UTC().Add(cmp.Or(r.TTL.Std(), types.DefaultInvitationTTL))
	token, err := c.cfg.Cluster.Invite(ctx, expires, r.Worker)
	return types.Invitation{Token: token, ExpiresAt: expires, Worker: r.Worker}, err
}

// RemoveNode removes a node that has no instances and no kept data. With force it
// removes a node that is lost, and gives its instances to other nodes. Each of them
// then has the bucket's copy of its data, which may be nothing.
func (c *Controller) RemoveNode(ctx context.Context, n name.Node, force bool) (removed types.Node, err error) {
	m, err := c.member(n)
	if err != nil {
		return removed, err
	}
	if c.cfg.Catalog.Owned(m.ID) == 0 && (m.Reachable || !force) {
		if err := c.cfg.Accounting.KeepUsageOf(ctx, m.ID); err != nil && !force {
			return removed, fault.Unavailable.Errorf("the figures that %s has for `torpor usage` could not be kept, so nothing was changed: %w; --force gives them up", n, err)
		}
	}
	if force && c.cfg.Catalog.Owned(m.ID) > 0 {
		ctx = c.cfg.Cluster.WhileLapsed(ctx, m.ID)
	}
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		removed = c.describeNode(m, c.cfg.Catalog.Owned(m.ID))
		tx.DeleteNode(m.ID)
		switch kept := c.keptBy(m.ID); {
		case len(c.cfg.Catalog.Nodes()) == 1:
			return fault.Conflict.Errorf("%s is the cluster's only node: to end the cluster, stop it", n)
		case !slices.ContainsFunc(c.cfg.Catalog.Nodes(), func(other *catalog.Node) bool { return other.ID != m.ID && !other.Worker }):
			return fault.Conflict.Errorf("%s is the only signing node, and workers can change nothing without one: first let another join", n)
		case force && removed.Instances > 0 && m.Reachable:
			return catalog.ErrLive
		case force:
			return c.cfg.Ownership.Abandon(tx, m.ID)
		case removed.Instances > 0:
			return fault.Conflict.Errorf("%s owns %s: first run `torpor node drain %[1]s`, or if it is lost for good add --force", n, human.Count(removed.Instances, "instance", "instances"))
		case kept != "":
			return fault.Conflict.Errorf("%s keeps the data of %s, which was removed: delete that with `torpor rm %[2]s --delete-data`, or give it up with --force", n, kept)
		}
		return nil
	})
	if errors.Is(err, catalog.ErrLive) {
		err = fault.Conflict.Errorf("%s is running, so nothing was changed: run `torpor node drain %[1]s`, or stop it and wait for its lease to lapse", n)
	}
	return removed, err
}

// keptBy returns a removed instance whose data the node still keeps, or "" if there is none.
func (c *Controller) keptBy(node name.ID) name.Instance {
	for _, app := range c.cfg.Catalog.Apps() {
		for _, l := range c.cfg.Catalog.Tombstones(app) {
			if l.Node == node {
				return l.Instance
			}
		}
	}
	return ""
}
