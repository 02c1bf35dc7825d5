package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestDeployFromAnotherMachine(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startAPINode(t)
	ci := n.bearer("ci")
	laptop, a := ci.remote(), n.app("blog", `build = "echo building"`)
	check.Contains(t, laptop.exits(0, "deploy", a.dir), "building")
	a.assertServes("v1")
	check.Equal(t, "output of exec", laptop.Try("input", "exec", "blog", "--", "cat").Stdout, "input")
	laptop.run("sleep", "blog")
	check.Equal(t, "changes", n.changes()[1:], []string{"token ci: ship blog", "token ci: promote blog", "token ci: exec blog", "token ci: sleep blog"})
	check.Contains(t, n.run("events"), "blog: token ci promoted v1 on stable", "the node: user ")
	check.Contains(t, laptop.exits(1, "token", "ls"), "needs the role admin")
	check.Contains(t, laptop.exits(2, "ls", "--state", n.State()), "leave one out")

	for url, want := range map[string]string{"http://" + n.Addr: "not as torpor's API does", "node.test:8081": "not a node's address"} {
		wrong := ci
		wrong.url = url
		check.Contains(t, wrong.remote().Try("", "ls").Stderr, want)
	}
}

func TestTokenIsStoredHashedLastsAndEndsWhenRevoked(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog")
	ci := n.bearer("ci")
	brief := n.bearer("brief", "--ttl", "1ms")
	check.Contains(t, n.exits(1, "token", "create", "ci"), "already")
	check.Contains(t, n.exits(2, "token", "create", "wide", "--app", ""), "app name is empty")
	n.stop()
	for _, file := range []string{"catalog.db", "journal.db"} {
		stored, err := os.ReadFile(n.private(file))
		check.OK(t, err)
		check.Equal(t, file+" has the secret", strings.Contains(string(stored), ci.secret[len("torpor_ci_"):]), false)
	}
	n.Flags = append(n.Flags, "--api", rig.OwnAddress())
	n.start()
	ci.url = "http://" + apiAddress.FindStringSubmatch(n.Output())[1]
	brief.url = ci.url
	check.Contains(t, brief.expect(http.StatusUnauthorized, http.MethodGet, "/v1/instances", ""), "expired")
	check.Lacks(t, n.run("token", "ls", "--json"), ci.secret)

	a.turnOn("hold")
	job := ci.remote().begin("exec", "blog", "--", testApp, "job")
	pid := a.await("job", 1).pid
	n.run("token", "revoke", "ci")
	check.Contains(t, job().Stderr, "revoked")
	a.awaitGone(pid)
	ci.expect(http.StatusUnauthorized, http.MethodGet, "/v1/instances", "")
}

func TestViewerSeesNoSecretProcessOrRawError(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startAPINode(t)
	a := n.app("blog", sweep(rarely, `command = "echo sesame; exit 1"`), `sleep.idle_command = "echo sesame; exit 1"`)
	n.run("env", "set", "blog", "SESAME=sesame")
	a.deploy()
	n.Try("", "schedule", "run", "blog", "sweep")
	n.run("exec", "blog", "--", "echo", "sesame")
	n.exits(1, "sleep", "blog")
	tenant := a.add("acme")
	pid := tenant.visit("/reset/sesame").pid()
	n.app("broken", `command = "echo sesame >&2; exec /sesame"`).failsToDeploy()

	read := func(b bearer) (seen string) {
		for _, command := range [][]string{{"ls"}, {"events"}, {"status", "broken"}, {"why", "broken"}, {"why", "blog"}, {"why", "blog/acme"}, {"schedule", "ls", "blog"}} {
			seen += b.remote().run(append(command, "--json")...)
		}
		return seen
	}
	viewer := n.bearer("watcher", "--role", "viewer")
	all, shown := read(n.bearer("boss", "--role", "admin")), read(viewer)
	for _, hidden := range []string{"sesame", "exited with status", n.State(), "token watcher"} {
		check.Contains(t, all, hidden)
		check.Lacks(t, shown, hidden)
	}
	check.Lacks(t, shown, ": "+strconv.Itoa(pid)+",")
	check.Contains(t, shown, `"phase": "awake"`, "did not start", "promoted v1")
	check.Contains(t, viewer.remote().exits(1, "logs", "blog"), "needs the role deployer")
}

// stall sends the head of a call whose body never comes.
func (b bearer) stall(line, headers string) call {
	c := dial(b.node.t, strings.TrimPrefix(b.url, "http://"))
	_, err := fmt.Fprintf(c.conn, "%s HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer %s\r\nContent-Length: 100\r\n%s\r\n", line, b.secret, headers)
	check.OK(c.t, err)
	return c
}

func TestStalledCallEnds(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	ci, other := n.bearer("ci"), n.bearer("other")
	upload := func(b bearer) call {
		c := b.stall("POST /v1/apps/blog/releases", "Expect: 100-continue\r\n")
		c.hears("HTTP/1.1 100 Continue\r")
		return c
	}
	endsWith := func(c call, want string) {
		rest, err := io.ReadAll(c.lines)
		check.OK(t, err)
		check.Contains(t, string(rest), want)
	}
	endsWith(bearer{node: n, url: ci.url}.stall("GET /v1/health", ""), "200 OK")

	revoked := upload(ci)
	n.run("token", "revoke", "ci")
	endsWith(revoked, "revoked")

	forced := upload(other)
	n.upgrade("--force")
	endsWith(forced, "forced upgrade")
}
