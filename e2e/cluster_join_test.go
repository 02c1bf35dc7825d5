package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/ingress/certs/certstest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestTokenLetsOneNodeJoinAndABadJoinChangesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	first, second := c.nodes[0], c.prepare(newNode(t, "--label", "zone=b"))
	first.run("token", "create", "ci")
	token, expired := first.run("node", "token"), first.run("node", "token", "--ttl", "1ms")
	join := second.links.JoinCommand

	check.Contains(t, second.exits(2, join(token[:len(token)-5])...), "not a whole join token")
	check.Contains(t, second.exits(1, join(expired)...), "expired")
	check.Contains(t, second.exits(1, append(join(token), "--name", "n1")...), "a node n1 already")
	check.Contains(t, second.exits(2, "node", "join", token, "--peer", ":8082"), "--advertise")
	check.Contains(t, first.exits(1, join(token)...), "state already")
	check.Equal(t, "it has a state", check.Exists(filepath.Join(second.State(), "private")), false)
	first.awaitStates("n1 up")

	check.Contains(t, second.run(join(token)...), "torpor serve --state "+second.State(), "--catalog etcd://", "--bucket "+c.Bucket)
	check.Contains(t, newNode(t).exits(1, append(join(token), "--name", "n3")...), "has been used")
	first.awaitStates("n1 up, n2 down")
	second.start()
	c.awaitAllUp()
	check.Contains(t, second.run("token", "ls"), "ci")
	eventually(t, "its label shows", func() bool { return strings.Contains(first.run("node", "ls"), "zone=b") })

	backup := second.run("backup", "-")
	second.stop()
	first.run("token", "create", "later")
	check.OK(t, fstree.Remove(second.State()))
	check.Contains(t, second.Try(backup, "restore", "-").Stdout, "restored")
	second.start()
	eventually(t, "it has caught up", func() bool { return strings.Contains(second.run("token", "ls"), "later") })
}

func TestNodesSeeEachOtherComeAndGo(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "--lease", "2s")
	first := c.nodes[0]
	second := c.nodes[1]
	third := c.nodes[2]
	third.links.ToEtcd.Cut()
	first.awaitStates("n1 up, n2 up, n3 cut-off")
	third.partition()
	second.pause()
	first.awaitStates("n1 up, n2 down, n3 down")
	third.awaitStates("n1 unreachable, n2 unreachable, n3 up")
	c.heal()
	second.resume()
	c.awaitAllUp()
	check.OK(t, second.Upgrade())
	third.restart()
	c.awaitAllUp()

	check.Contains(t, first.exits(1, "node", "rm", "n4"), "no node n4")
	second.run("node", "rm", "n3")
	first.awaitStates("n1 up, n2 up")
	eventually(t, "it says so", func() bool { return strings.Contains(third.Output(), "has been removed") })
	check.Contains(t, third.exits(1, "token", "create", "ci"), "has been removed")
}

func TestNodeThatOwnsAnInstanceIsNotRemoved(t *testing.T) {
	t.Parallel()
	c, n := newCluster(t), startNode(t)
	n.sleeper("blog")
	n.stop()
	c.prepare(n).start()
	check.Contains(t, n.exits(1, "node", "rm", "n1"), "only node")
	second := c.prepare(newNode(t))
	second.run(second.links.JoinCommand(n.run("node", "token"))...)
	check.Contains(t, n.exits(1, "node", "rm", "n1"), "owns 1 instance", "torpor node drain n1")
	check.Contains(t, n.exits(1, "node", "rm", "n2"), "torpor usage", "--force gives them up")
	n.run("node", "rm", "n2", "--force")
}

func TestPeerListenerRefusesAnUnknownKey(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1).nodes[0]
	cert, key := filepath.Join(n.Dir, "cert"), filepath.Join(n.Dir, "key")
	_, err := certstest.Write(cert, key, "stranger")
	check.OK(t, err)
	pair, err := tls.LoadX509KeyPair(cert, key)
	check.OK(t, err)
	conn, err := tls.Dial("tcp", n.links.FromPeers.Addr(), &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"torpor-report"}, InsecureSkipVerify: true})
	check.OK(t, err)
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "{}\n") // The node may have closed the connection already.
	answer, _ := io.ReadAll(conn)
	check.Lacks(t, string(answer), "version")
}

func TestNodeThatHasJustStartedKnowsWhatEachNodeCanDo(t *testing.T) {
	t.Parallel()
	slowEngine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(500 * time.Millisecond)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(slowEngine.Close)
	c := newCluster(t)
	add := func() *member {
		n := newNode(t)
		n.Env = []string{"DOCKER_HOST=tcp://" + slowEngine.Listener.Addr().String()}
		return c.enrol(n, c.Add)
	}
	const peerTimeout = 2 * time.Second // how long a node that starts waits for its peers' reports
	knows := func(m *member, other string) bool {
		return slices.ContainsFunc(m.members().Nodes, func(n types.Node) bool {
			return n.Name == other && strings.Contains(fmt.Sprint(n.Capabilities), runtime.GOOS+"/"+runtime.GOARCH)
		})
	}
	// assertKnowsAll checks a member whose start has just ended. It may lack a peer's report only if it waited for the whole timeout.
	assertKnowsAll := func(m *member, began time.Time) {
		t.Helper()
		took := time.Since(began)
		check.Equal(t, m.name+" knows what it can do itself", knows(m, m.name), true)
		for _, other := range c.nodes {
			if !knows(m, other.name) {
				atLeast(t, "wait for "+other.name, took, peerTimeout)
			}
			eventually(t, m.name+" knows what "+other.name+" can do", func() bool { return knows(m, other.name) })
		}
	}
	began := time.Now()
	first := add()
	assertKnowsAll(first, began)
	first.deploy("blog").visit("/")

	began = time.Now()
	second := add()
	assertKnowsAll(second, began)
	c.awaitAllUp()
	check.Equal(t, "n1 knows what the new node can do", knows(first, "n2"), true)

	first.kill()
	began = time.Now()
	first.start()
	assertKnowsAll(first, began)

	// A peer that cannot answer shows the wait itself, however fast or slow the machine is.
	first.kill()
	second.pause()
	began = time.Now()
	first.start()
	atLeast(t, "wait for a silent peer", time.Since(began), peerTimeout)
	second.resume()
	assertKnowsAll(first, began)
}
