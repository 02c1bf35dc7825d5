package e2e

import (
	"bufio"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// addWorker starts one more member, which joins as a worker with the label zone=edge.
func (c *cluster) addWorker(flags ...string) *member {
	c.t.Helper()
	label := []string{"--label", "zone=edge"}
	m := c.prepare(newNode(c.t, append(flags, label...)...))
	token := c.nodes[0].run("node", "token", "--worker")
	m.run(append(m.links.JoinCommand(token), label...)...)
	m.start()
	return m
}

// callPeer makes a call to another member as this one, claims that an admin asks, and returns the status.
func (m *member) callPeer(to *member, method, path string) int {
	t := m.t
	t.Helper()
	key := ed25519.NewKeyFromSeed([]byte(readFile(t, m.private("peer.key"))))
	der, err := x509.CreateCertificate(nil, &x509.Certificate{SerialNumber: big.NewInt(1)}, new(x509.Certificate), key.Public(), key)
	check.OK(t, err)
	conn, err := tls.Dial("tcp", to.links.FromPeers.Addr(), &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, NextProtos: []string{"torpor-api"}, InsecureSkipVerify: true,
	})
	check.OK(t, err)
	defer func() { _ = conn.Close() }()
	_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: node\r\nContent-Length: 2\r\nTorpor-Relay: %s\r\n\r\n{}", method, path, `{"caller": {"role": "admin"}}`)
	check.OK(t, err)
	answer := bufio.NewReader(conn)
	_, err = answer.Discard(1) // The node first says whether it admits the connection.
	check.OK(t, err)
	resp, err := http.ReadResponse(answer, nil)
	check.OK(t, err)
	check.OK(t, resp.Body.Close())
	return resp.StatusCode
}

func TestWorkerRunsItsOwnInstancesAndIsTrustedWithNothingElse(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "--lease", "4s")
	first, second := c.nodes[0], c.nodes[1]
	bank := first.deploy("bank", onlyAnn)
	worker := c.addWorker("--api", rig.OwnAddress())
	c.awaitAllUp()
	check.Contains(t, first.run("node", "ls"), "signing", "worker")
	check.Equal(t, "it has a root key", check.Exists(worker.private("root.key")), false)

	// An instance keeps its secrets and its token on the worker, which has nothing of any other.
	blog := first.deploy("blog")
	first.run("env", "set", "blog", "KEY=one")
	blog.moveTo(first)
	bank.moveTo(first)
	first.run("env", "set", "bank", "KEY=hidden")
	token := blog.variable("TORPOR_TOKEN")
	blog.moveTo(worker)
	check.Equal(t, "on the worker", []string{blog.variable("KEY"), blog.variable("TORPOR_TOKEN")}, []string{"one", token})
	for _, command := range []string{"env ls bank", "env set blog KEY=mine", "exec bank -- true", "logs bank", "token create x", "node token", "keys rotate", "move bank n3", "instance add blog/x", "rm bank", "node rm n2"} {
		check.Contains(t, worker.exits(1, strings.Fields(command)...), "worker")
	}
	check.Equal(t, "answers to a signing node, and to a worker", []int{
		second.callPeer(first, http.MethodGet, "/peer/v1/tokens"), worker.callPeer(first, http.MethodGet, "/peer/v1/tokens"),
		second.callPeer(first, http.MethodPost, "/peer/call/awake"), worker.callPeer(first, http.MethodPost, "/peer/call/awake"),
	}, []int{http.StatusOK, http.StatusUnauthorized, http.StatusOK, http.StatusForbidden})
	answered(t, bank.on(worker).get("/"), http.StatusUnauthorized, "auth")
	answered(t, bank.on(worker).get("/", as("192.0.2.1", "ann:secret")...), http.StatusForbidden, "worker")

	// With a token, a command goes through a signing node.
	secret := strings.TrimSpace(first.run("token", "create", "ci"))
	through := bearer{node: worker.node, url: "http://" + apiAddress.FindStringSubmatch(worker.Output())[1], secret: secret}.remote()
	through.run("env", "set", "blog", "KEY=two")
	eventually(t, "the new secret is in use", func() bool { return blog.variable("KEY") == "two" })
	through.run("deploy", blog.dir)
	blog.assertServes("v2")
	check.Equal(t, "exec", through.run("exec", "blog", "--", "sh", "-c", "echo $KEY"), "two\n")
	blog.order("stop")
	blog.order("start")

	// It falls back to the secrets that worked, and retries when a user says so.
	blog.turnOn("fail")
	first.exits(1, "env", "set", "blog", "KEY=bad")
	blog.turnOff("fail")
	blog.order("sleep")
	check.Equal(t, "after a bad change", blog.variable("KEY"), "two")
	check.Contains(t, worker.exits(1, "retry", "blog"), "worker")
	second.run("retry", "blog")
	check.Equal(t, "after a retry", blog.variable("KEY"), "bad")
	first.run("env", "set", "blog", "KEY=two")

	// What a node does by itself works for a worker's instances.
	const onEdge = `placement.labels = { zone = "edge" }`
	db := first.database("db", onEdge)
	web := first.deploy("web", onEdge, needsDB)
	acme := web.add("acme")
	assertGreets(t, acme.addressOf("DB"), "db/acme")
	first.run("rm", "web/acme", "--delete-data", "--yes")
	web.preview("pr", "--ttl", "1s", "--no-wake")
	eventually(t, "the preview has expired", func() bool { return !strings.Contains(first.run("ls"), "/pr") })
	check.Equal(t, "owner of the dependency", db.status().Node, worker.name)

	// An instance fails over to the worker, and can be moved off it.
	first.run("env", "set", "shop", "KEY=kept")
	shop := first.deploy("shop", replicated, failsOver)
	shop.moveTo(second)
	shop.order("sleep") // That waits for its copy in the bucket.
	shop.awaitArmed()
	first.run("node", "drain", "n1")
	second.Kill()
	shop.awaitTakenFrom(second)
	check.Equal(t, "after the failover", []string{shop.status().Node, shop.variable("KEY")}, []string{worker.name, "kept"})
	first.run("node", "drain", "n1", "--undo")
	shop.moveTo(first)
	shop.assertServes("v1")

	// It needs neither etcd nor a signing node to wake what is pinned to it.
	blog.order("sleep")
	first.stop()
	c.Etcd.Stop()
	worker.restart()
	alone := blog.on(worker)
	check.Equal(t, "alone", []string{alone.variable("KEY"), alone.variable("TORPOR_TOKEN")}, []string{"two", token})
	check.OK(t, c.Etcd.Start())
	second.start() // It stops the apps that it left behind.
}

func TestRotationReachesEveryNodeButOneThatWasRemoved(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	first, away, removed := c.nodes[0], c.nodes[1], c.nodes[2]
	worker := c.addWorker()
	c.awaitAllUp()
	first.run("env", "set", "blog", "KEY=before")
	a := first.deploy("blog")
	a.moveTo(worker)
	pid := a.visit("/").pid()
	old := readFile(t, first.private("root.pub"))
	unused := first.run("node", "token")
	check.Contains(t, first.run("node", "rm", "n3"), "torpor keys rotate")
	removed.stop()
	away.stop()

	check.Contains(t, first.run("keys", "rotate"), "n1", "n2")
	first.run("keys", "rotate", "--distrust")
	check.OK(t, c.Etcd.Compact())
	check.Equal(t, "process", a.visit("/").pid(), pid)
	away.start()
	eventually(t, "the node that was away has the keys", func() bool {
		return readFile(t, away.private("root.pub")) == readFile(t, first.private("root.pub")) && away.members().Trouble == ""
	})
	for _, file := range []string{"root.key", "keys.json"} {
		check.Equal(t, file, readFile(t, away.private(file)), readFile(t, first.private(file)))
	}
	check.Lacks(t, readFile(t, worker.private("root.pub")), old)
	late := c.prepare(newNode(t))
	check.Contains(t, late.exits(1, late.links.JoinCommand(unused)...), "has been used, or has expired")

	// A crash before the keys were saved leaves the old files, and the next start replaces them.
	away.stop()
	for _, file := range []string{"root.key", "root.pub", "keys.json"} {
		check.Write(t, filepath.Dir(away.private(file)), file, readFile(t, removed.private(file)))
	}
	away.start()
	away.run("env", "set", "blog", "NEXT=after")
	away.run("deploy", a.dir)
	a.assertSees(map[string]string{"KEY": "before", "NEXT": "after"})
	for _, m := range []*member{first, away, worker} {
		check.Lacks(t, m.Output(), "ignored")
	}
}
