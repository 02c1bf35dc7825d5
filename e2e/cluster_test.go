package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// cluster is one test's nodes, with an etcd and a bucket of their own.
type cluster struct {
	*rig.Cluster
	t     *testing.T
	nodes []*member // named n1, n2 and so on
}

// member is a node of a cluster. Besides what is here, it can be killed, stopped and started as any node.
type member struct {
	*node
	cluster *cluster
	links   *rig.Member
	name    string
}

// newCluster returns a cluster that has an etcd, and no node yet.
func newCluster(t *testing.T) *cluster {
	t.Helper()
	server := etcdtest.Start(t)
	dir, remove, err := rig.TempDir()
	check.OK(t, err)
	c := &cluster{t: t, Cluster: &rig.Cluster{Etcd: server, Bucket: filepath.Join(dir, "bucket")}}
	t.Cleanup(func() { // The nodes have been finished by now.
		check.OK(t, c.Close())
		check.OK(t, remove())
	})
	return c
}

// startCluster returns once each node sees every node as up. Each node gets the
// flags, and by default a lease long enough for a slow machine.
func startCluster(t *testing.T, size int, flags ...string) *cluster {
	t.Helper()
	c := newCluster(t)
	for range size {
		c.add(flags...)
	}
	c.awaitAllUp()
	return c
}

// add starts one more member.
func (c *cluster) add(flags ...string) *member {
	c.t.Helper()
	return c.enrol(newNode(c.t, flags...), c.Add)
}

// prepare gives a node the flags of a member, and starts nothing.
func (c *cluster) prepare(n *node) *member {
	c.t.Helper()
	return c.enrol(n, c.Prepare)
}

func (c *cluster) enrol(n *node, how func(*rig.Node, string) (*rig.Member, error)) *member {
	c.t.Helper()
	m := &member{node: n, cluster: c, name: fmt.Sprintf("n%d", len(c.nodes)+1)}
	n.Flags = append([]string{"--lease", "30s"}, n.Flags...)
	c.t.Cleanup(func() {
		c.Heal()
		if n.Running() {
			_ = n.Resume() // If the node has died, the error from stopping it says so.
		}
	})
	var err error
	m.links, err = how(n.Node, m.name)
	check.OK(c.t, err)
	c.nodes = append(c.nodes, m)
	return m
}

// partition cuts the member off from etcd and its peers, but not from visitors, until the cluster is healed.
func (m *member) partition() { m.cluster.Partition(m.links) }

func (c *cluster) heal() { c.Heal() }

func (m *member) pause()  { check.OK(m.t, m.Pause()) }
func (m *member) resume() { check.OK(m.t, m.Resume()) }

// restart kills the node, and starts it again.
func (m *member) restart() {
	m.t.Helper()
	m.kill()
	m.start()
}

func (n *node) members() types.Nodes {
	n.t.Helper()
	all, err := n.api().Nodes(n.t.Context())
	check.OK(n.t, err)
	return all
}

// awaitStates returns once the node sees the cluster as in "n1 up, n2 down".
func (n *node) awaitStates(want string) {
	n.t.Helper()
	eventually(n.t, "a node sees "+want, func() bool {
		var states []string
		for _, m := range n.members().Nodes {
			states = append(states, m.Name+" "+string(m.State))
		}
		return strings.Join(states, ", ") == want
	})
}

// awaitEtcd returns once the node takes changes.
func (n *node) awaitEtcd() {
	n.t.Helper()
	eventually(n.t, "a node follows etcd", func() bool { return n.members().Trouble == "" })
}

func (c *cluster) awaitAllUp() {
	c.t.Helper()
	var states []string
	for _, m := range c.nodes {
		states = append(states, m.name+" up")
	}
	for _, m := range c.nodes {
		m.awaitEtcd()
		m.awaitStates(strings.Join(states, ", "))
	}
}
