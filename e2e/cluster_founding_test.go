package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// refusal returns what a node says as it fails to start.
func (n *node) refusal() string {
	n.t.Helper()
	if n.Start() == nil {
		n.t.Fatal("the node started")
	}
	return n.Output()
}

func TestOneCommandConvertsANodeWhereverItCrashes(t *testing.T) {
	t.Parallel()
	c, n := newCluster(t), startNode(t)
	a := n.app("blog")
	n.run("env", "set", "blog", "KEY=secret")
	a.deploy()
	acme, token := a.add("acme"), a.variable("TORPOR_TOKEN")
	kept := check.Write(t, a.variable("DATA_DIR"), "kept", "data")
	check.Contains(t, n.run("node", "ls"), "(this)", "up")
	check.Contains(t, n.exits(1, "node", "token"), "stands alone", "--catalog")
	n.stop()

	alone, crash := slices.Clone(n.Flags), filepath.Join(n.Dir, "crash")
	n.Flags = append(slices.Clone(alone), "--catalog", c.Etcd.URL())
	check.Contains(t, n.refusal(), "--catalog needs --bucket")
	n.Flags = slices.Clone(alone)
	c.prepare(n)
	n.useCrashPoints(crash)
	for _, point := range []string{"after a founding", "before a state enters its cluster"} {
		check.Write(t, n.Dir, "crash", "1 "+point)
		n.refusal()
		check.Equal(t, "it was not killed "+point, check.Exists(crash), false)
	}
	n.start()
	check.Equal(t, "secrets", []string{acme.variable("KEY"), a.variable("TORPOR_TOKEN")}, []string{"secret", token})
	check.Equal(t, "data", []string{filepath.Join(a.variable("DATA_DIR"), "kept"), readFile(t, kept)}, []string{kept, "data"})
	check.Equal(t, "instances that it owns", n.members().Nodes[0].Instances, 2)
	n.run("keys", "rotate")
	a.deploy()
	n.stop()

	check.Contains(t, n.exits(1, "keys", "rotate-instance-tokens"), "in a cluster")
	clustered := n.Flags
	n.Flags = alone
	check.Contains(t, n.refusal(), "belongs to a cluster", "--catalog")
	n.Flags = clustered
	check.Contains(t, c.prepare(newNode(t)).refusal(), "torpor node join")
}

func TestUpgradeConvertsANodeAndKeepsItsLeaseAndPeers(t *testing.T) {
	t.Parallel()
	server, config := etcdtest.Start(t), check.Write(t, t.TempDir(), "node.toml", "")
	n := startNode(t, "--config", config)
	a := n.deploy("blog")
	visitors := a.startPosting(1)
	settings := fmt.Sprintf("catalog = %q\npeer = %q\nname = \"first\"\nlease = \"1m\"\nlabel = [\"disk=ssd\"]\n", server.URL(), rig.OwnAddress())
	check.Write(t, filepath.Dir(config), "node.toml", settings)
	check.Contains(t, n.exits(1, "upgrade"), "--bucket", "is still running")
	check.Write(t, filepath.Dir(config), "node.toml", settings+fmt.Sprintf("bucket = %q\n", filepath.Join(n.Dir, "bucket")))
	check.OK(t, n.Upgrade())
	n.awaitEtcd()
	eventually(t, "it has a lease", func() bool {
		revision, err := server.Revision()
		check.OK(t, err)
		return revision > n.members().Nodes[0].Revision
	})
	check.Contains(t, n.run("node", "ls"), "first", "disk=ssd")

	before, _ := server.Revision()
	address := n.members().Nodes[0].Address
	check.OK(t, n.Upgrade())
	n.awaitEtcd()
	n.awaitStates("first up")
	after, _ := server.Revision()
	check.Equal(t, "etcd's revision", after, before)
	check.Equal(t, "its address", n.members().Nodes[0].Address, address)
	newNode(t).run("node", "join", n.run("node", "token"), "--name", "second", "--peer", freeAddress(t))
	visitors.awaitServed()
	a.assertDeliveredOnce(visitors.stop())

	check.Write(t, filepath.Dir(config), "node.toml", "")
	check.Contains(t, n.exits(1, "upgrade"), "belongs to a cluster", "is still running")
}

func freeAddress(t *testing.T) string {
	t.Helper()
	address, err := etcdtest.FreeAddress()
	check.OK(t, err)
	return address
}

func TestNodeReachesEtcdWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	server := etcdtest.New(t)
	server.TLS = true
	check.OK(t, server.Start())
	check.OK(t, server.Protect("torpor", "sesame", "/apps/"))
	cert, key := server.Certificate()
	n := newNode(t)
	n.Flags = append(n.Flags, "--catalog", server.URL()+"/apps", "--bucket", filepath.Join(n.Dir, "bucket"), "--peer", rig.OwnAddress(), "--name", "n1",
		"--catalog-ca", cert, "--catalog-cert", cert, "--catalog-key", key,
		"--catalog-user", "torpor", "--catalog-password-file", check.Write(t, n.Dir, "password", "sesame oil"))
	check.Contains(t, n.refusal(), "refuses this node")
	check.Lacks(t, n.Output(), "sesame")
	check.Write(t, n.Dir, "password", "sesame\n")
	n.start()
	n.deploy("blog").visit("/")
	n.awaitStates("n1 up")
	check.Lacks(t, n.exits(2, "serve", "--catalog", "etcd://torpor:sesame@"+server.Addr, "--bucket", n.Dir), "sesame")
}

func TestWithEtcdStoppedANodeRestartsAndWakesButTakesNoChange(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	a := n.sleeper("blog")
	c.Etcd.Stop()
	n.restart()
	a.visit("/")
	check.Contains(t, n.exits(1, "instance", "add", "blog/acme"), "cannot be reached", "nothing was changed")
	check.Contains(t, n.Try("", "node", "ls").Stderr, "cannot be reached")

	check.OK(t, c.Etcd.Start())
	n.awaitEtcd()
	a.add("acme").visit("/")
}

func TestWipedEtcdIsRefusedAndTheClusterCanBeFoundedAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	first, second := c.nodes[0], c.nodes[1]
	first.run("token", "create", "ci")
	c.Etcd.Stop()
	check.OK(t, os.RemoveAll(c.Etcd.Data()))
	check.OK(t, c.Etcd.Start())
	eventually(t, "it says so", func() bool { return strings.Contains(first.Output(), "wiped") })
	check.Contains(t, first.exits(1, "token", "create", "other"), "wiped", "cluster.json")

	for _, m := range c.nodes {
		m.stop()
		check.OK(t, os.Remove(filepath.Join(m.State(), "private", "cluster.json")))
	}
	first.start()
	second.start()
	c.awaitAllUp()
	check.Contains(t, second.run("token", "ls"), "ci")
}
