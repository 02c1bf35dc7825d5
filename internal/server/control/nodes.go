package control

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
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

// ActNode is the action of inviting or removing a node.
const ActNode Action = "node"

// DefaultInvitationTTL is [InvitationRequest.TTL] if that is left out.
const DefaultInvitationTTL = time.Hour

var errAlone = fault.Conflict.Errorf("this node stands alone: to make it the first of a cluster, serve it with --catalog etcd://HOST:PORT and --bucket")

// NodeState says in a word how a node is.
type NodeState string

// The states of a node.
const (
	NodeUp          NodeState = "up"
	NodeDraining    NodeState = "draining"
	NodeUnreachable NodeState = "unreachable" // its lease is valid, but it does not answer this node
	NodeCutOff      NodeState = "cut-off"     // it answers this node, but its lease has lapsed
	NodeDown        NodeState = "down"        // it does not answer, and its lease has lapsed
)

// Node describes a node. Unless the node is up, the figures that it reported may be out of date.
type Node struct {
	Name         string                  `json:"name"`
	Self         bool                    `json:"self"` // this is the node that answered the call
	Address      string                  `json:"address,omitzero"`
	State        NodeState               `json:"state"`
	Draining     bool                    `json:"draining"`
	Labels       map[string]string       `json:"labels,omitempty"`
	Instances    int                     `json:"instances"`
	FreeMemory   int64                   `json:"free_memory"`
	Revision     int64                   `json:"revision"`
	Version      string                  `json:"version"`
	Capabilities []membership.Capability `json:"capabilities,omitempty"`
}

// Nodes is the cluster as one node sees it.
type Nodes struct {
	Nodes     []Node `json:"nodes"`
	Clustered bool   `json:"clustered"`
	// Trouble says why the answering node accepts no changes, for example because it cannot reach etcd.
	Trouble string `json:"trouble,omitzero"`
}

// Nodes lists the nodes, sorted by name.
func (c *Control) Nodes() Nodes {
	if c.cfg.Cluster == nil {
		alone := Node{Name: c.cfg.Node, Self: true, State: NodeUp, FreeMemory: memory.Read().Available, Revision: int64(c.cfg.Catalog.Revision()), Version: c.cfg.Version}
		alone.Instances = c.cfg.Catalog.Owned(0)
		return Nodes{Nodes: []Node{alone}}
	}
	all := Nodes{Nodes: []Node{}, Clustered: true}
	for _, m := range c.cfg.Cluster.Members() {
		all.Nodes = append(all.Nodes, c.describeNode(m, c.cfg.Catalog.Owned(m.ID)))
	}
	if err := c.cfg.Cluster.Trouble(); err != nil {
		all.Trouble = err.Error()
	}
	return all
}

func (c *Control) describeNode(m membership.Member, instances int) Node {
	return Node{
		Name: string(m.Name), Self: m.ID == c.cfg.Cluster.Self(), Address: m.Address, State: stateOfNode(m), Draining: m.Draining, Labels: m.Labels,
		Instances: instances, FreeMemory: m.Report.FreeMemory, Revision: int64(m.Report.Revision), Version: m.Report.Version, Capabilities: m.Report.Capabilities,
	}
}

func stateOfNode(m membership.Member) NodeState {
	switch {
	case !m.Live && !m.Reachable:
		return NodeDown
	case !m.Live:
		return NodeCutOff
	case !m.Reachable:
		return NodeUnreachable
	case m.Draining:
		return NodeDraining
	}
	return NodeUp
}

// member returns the node of that name.
func (c *Control) member(n name.Node) (membership.Member, error) {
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

// InvitationRequest asks for a join token.
type InvitationRequest struct {
	TTL manifest.Duration `json:"ttl,omitzero"` // an hour, if left out
}

// Invitation is a join token. It lets one machine join the cluster, which gives that machine every key.
type Invitation struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Invite makes a join token. Only a hash of its secret is stored.
func (c *Control) Invite(ctx context.Context, r InvitationRequest) (Invitation, error) {
	if c.cfg.Cluster == nil {
		return Invitation{}, errAlone
	}
	if r.TTL < 0 || r.TTL == manifest.Never {
		return Invitation{}, fault.Invalid.Errorf("a join token's time to live is %s: give a length of time, such as 1h", r.TTL)
	}
	end, err := c.lockForMaintenance() // No node may join while the keys are being replaced.
	if err != nil {
		return Invitation{}, err
	}
	defer end()
	expires := time.Now().UTC().Add(cmp.Or(r.TTL.Std(), DefaultInvitationTTL))
	token, err := c.cfg.Cluster.Invite(ctx, expires)
	return Invitation{Token: token, ExpiresAt: expires}, err
}

// RemoveNode removes a node that has no instances and no kept data. With force it
// removes a node that is lost, and gives its instances to other nodes. Each of them
// then has the bucket's copy of its data, which may be nothing.
func (c *Control) RemoveNode(ctx context.Context, n name.Node, force bool) (removed Node, err error) {
	m, err := c.member(n)
	if err != nil {
		return removed, err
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
func (c *Control) keptBy(node name.ID) name.Instance {
	for _, app := range c.cfg.Catalog.Apps() {
		for _, l := range c.cfg.Catalog.Tombstones(app) {
			if l.Node == node {
				return l.Instance
			}
		}
	}
	return ""
}

// checkKeysAreOwn refuses to replace the keys while another node has them, or
// could get them with an unused join token.
func (c *Control) checkKeysAreOwn() error {
	if c.cfg.Cluster == nil {
		return nil
	}
	isOpen := func(i *catalog.Invitation) bool { return time.Now().Before(i.Expires) }
	if len(c.cfg.Catalog.Nodes()) > 1 || slices.ContainsFunc(c.cfg.Catalog.Invitations(), isOpen) {
		return fault.Conflict.Errorf("a cluster's nodes share their keys, so these can be replaced only while there is one node and no join token " +
			"that is still good: drain and remove the others, rotate, and let them join again")
	}
	return c.cfg.Cluster.Trouble()
}
