package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestDeployFromAnotherMachine(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startAPINode(t)
	ci := n.bearer("ci")
	laptop, a := ci.remote(), n.app("blog", `build = "echo building"`)
	contains(t, laptop.exits(0, "deploy", a.dir), "building")
	a.assertServes("v1")
	equal(t, "output of exec", laptop.Try("input", "exec", "blog", "--", "cat").Stdout, "input")
	laptop.run("sleep", "blog")
	equal(t, "changes", n.changes()[1:], []string{"token ci: ship blog", "token ci: promote blog", "token ci: exec blog", "token ci: sleep blog"})
	contains(t, n.run("events"), "blog: token ci promoted v1 on stable", "the node: user ")
	contains(t, laptop.exits(1, "token", "ls"), "needs the role admin")
	contains(t, laptop.exits(2, "ls", "--state", n.State()), "leave one out")

	for url, want := range map[string]string{"http://" + n.Addr: "not as torpor's API does", "node.test:8081": "not a node's address"} {
		wrong := ci
		wrong.url = url
		contains(t, wrong.remote().Try("", "ls").Stderr, want)
	}
}

func TestTokenIsStoredHashedLastsAndEndsWhenRevoked(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog")
	ci := n.bearer("ci")
	brief := n.bearer("brief", "--ttl", "1ms")
	contains(t, n.exits(1, "token", "create", "ci"), "already")
	contains(t, n.exits(2, "token", "create", "wide", "--app", ""), "app name is empty")
	n.stop()
	for _, file := range []string{"catalog.db", "journal.db"} {
		stored, err := os.ReadFile(n.private(file))
		must(t, err)
		equal(t, file+" has the secret", strings.Contains(string(stored), ci.secret[len("torpor_ci_"):]), false)
	}
	n.Flags = append(n.Flags, "--api", rig.OwnAddress())
	n.start()
	ci.url = "http://" + apiAddress.FindStringSubmatch(n.Output())[1]
	brief.url = ci.url
	contains(t, brief.expect(http.StatusUnauthorized, http.MethodGet, "/v1/instances", ""), "expired")
	lacks(t, n.run("token", "ls", "--json"), ci.secret)

	a.turnOn("hold")
	job := ci.remote().begin("exec", "blog", "--", testApp, "job")
	pid := a.await("job", 1).pid
	n.run("token", "revoke", "ci")
	contains(t, job().Stderr, "revoked")
	a.awaitGone(pid)
	ci.expect(http.StatusUnauthorized, http.MethodGet, "/v1/instances", "")
}

func TestViewerSeesNoSecretProcessOrRawError(t *testing.T) {
	t.Parallel()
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
		contains(t, all, hidden)
		lacks(t, shown, hidden)
	}
	lacks(t, shown, ": "+strconv.Itoa(pid)+",")
	contains(t, shown, `"phase": "awake"`, "did not start", "promoted v1")
	contains(t, viewer.remote().exits(1, "logs", "blog"), "needs the role deployer")
}

func TestTokenForSomeAppsKnowsOfNoOther(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startAPINode(t)
	a := n.deploy("blog")
	n.deploy("shop")
	team := n.bearer("team", "--app", "blog,wiki").remote()
	equal(t, "instances", team.instances(), []name.Instance{"blog"})
	lacks(t, team.run("events"), "shop")
	for _, other := range []string{"shop", "absent"} {
		contains(t, team.exits(1, "status", other), "does not cover")
		contains(t, team.exits(1, "events", other), "does not cover")
	}
	a.configure(`needs = ["shop"]`)
	contains(t, team.exits(1, "deploy", a.dir), "would need shop")
	a.deploy()
	team.run("deploy", a.dir)
}

func TestTokenForPreviewsCannotTouchProduction(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog")
	n.run("env", "set", "blog", "KEY=production")
	gone := a.add("gone")
	gone.visit("/")
	kept := gone.dataDir()
	n.run("rm", gone.name)
	a.add("acme")

	pull := n.bearer("pull", "--app", "blog", "--previews")
	ci := pull.remote()
	ci.run("deploy", a.dir, "--preview", "pr-1", "--seed", a.switches)
	ci.run("env", "set", "blog", "--previews", "KEY=preview")
	equal(t, "secret of the preview", ci.run("exec", "blog/pr-1", "--", "sh", "-c", "echo $KEY"), "preview\n")
	equal(t, "instances", ci.instances(), []name.Instance{"blog/pr-1"})
	equal(t, "releases", len(decode[[]types.Release](t, ci.run("releases", "blog", "--json"))), 1)
	lacks(t, ci.run("events"), "acme")

	for _, refused := range [][]string{
		{"deploy", a.dir}, {"ship", a.dir}, {"deploy", a.dir, "--preview", "acme"}, {"promote", "blog", "v2"}, {"rollback", "blog"},
		{"env", "ls", "blog", "--reveal"}, {"env", "ls", "blog/acme"}, {"exec", "blog", "--", "true"}, {"logs", "blog/acme"}, {"stop", "blog"},
		{"rm", "blog/acme"}, {"instance", "add", "blog/new"}, {"instance", "set", "blog/pr-1", "--add-host", "www.test"},
	} {
		contains(t, ci.exits(1, refused...), "limited to previews")
	}
	pull.expect(http.StatusForbidden, http.MethodPut, "/v1/apps/blog/previews/pr-1", `{"release": "v1"}`)
	ci.run("rm", gone.name, "--delete-data", "--yes", "--if-exists")
	equal(t, "a removed tenant's data is kept", exists(kept), true)
	ci.run("rm", "blog/pr-1")
	equal(t, "instances", n.instances(), []name.Instance{"blog", "blog/acme"})
}

func TestLimitedTokenTakesNoHostFromAnothersWildcard(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	n.deploy("shop", `hosts = ["*.shop.test"]`)
	a := n.deploy("blog", `instance_host = "{instance}.shop.test"`)
	team, pull := n.bearer("team", "--app", "blog"), n.bearer("pull", "--app", "blog", "--previews").remote()
	const refusal, blog = "this token does not cover", "/v1/apps/blog"

	contains(t, pull.exits(1, "deploy", a.dir, "--preview", "www"), refusal)
	team.expect(http.StatusForbidden, http.MethodPut, blog+"/instances/www", "")
	team.expect(http.StatusForbidden, http.MethodPatch, blog+"/instances/-", `{"add_hosts": ["*.eu.shop.test"]}`)
	team.expect(http.StatusForbidden, http.MethodPost, blog+"/instances", `{"rows": [{"instance": "blog/www"}]}`)
	a.configure(`hosts = ["www.shop.test"]`)
	contains(t, team.remote().exits(1, "deploy", a.dir), refusal)
	team.expect(http.StatusOK, http.MethodPost, blog+"/releases", packed(t, a.dir))
	team.expect(http.StatusForbidden, http.MethodPut, blog+"/channels/stable", `{"release": "v2"}`)
	team.expect(http.StatusForbidden, http.MethodPost, blog+"/channels/stable/rollback", `{"release": "v2"}`)

	a.configure(`hosts = ["www.shop.test"]`, `instance_host = "{instance}.blog.test"`)
	contains(t, pull.exits(1, "deploy", a.dir, "--preview", "pr-1"), "cannot change instance_host")
	a.deploy()
	pull.run("deploy", a.dir, "--preview", "pr-1")
	team.expect(http.StatusOK, http.MethodPatch, blog+"/instances/-", `{"add_hosts": ["free.test"]}`)
}

func TestViewerSeesNoNameOrPathOfAOnceTimer(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog", `sleep.idle = "24h"`)
	c, viewer := a.caller(), n.bearer("watcher", "--role", "viewer").remote()
	a.order("sleep")
	c.setOnce("sesame-now", time.Now(), "/tick")
	a.awaitEvent(lifecycle.Woke, 2)
	a.visit("/")
	c.setOnce("sesame-later", time.Now().Add(time.Hour), "/sesame")
	for _, command := range [][]string{{"events"}, {"status", "blog"}, {"why", "blog"}, {"schedule", "ls", "blog"}} {
		command = append(command, "--json")
		contains(t, n.run(command...), "sesame")
		lacks(t, viewer.run(command...), "sesame")
	}
	contains(t, viewer.run("status", "blog", "--json"), `"public_listeners": null`)
}

// stall sends the head of a call whose body never comes.
func (b bearer) stall(line, headers string) call {
	c := dial(b.node.t, strings.TrimPrefix(b.url, "http://"))
	_, err := fmt.Fprintf(c.conn, "%s HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer %s\r\nContent-Length: 100\r\n%s\r\n", line, b.secret, headers)
	must(c.t, err)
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
		must(t, err)
		contains(t, string(rest), want)
	}
	endsWith(bearer{node: n, url: ci.url}.stall("GET /v1/health", ""), "200 OK")

	revoked := upload(ci)
	n.run("token", "revoke", "ci")
	endsWith(revoked, "revoked")

	forced := upload(other)
	n.upgrade("--force")
	endsWith(forced, "forced upgrade")
}
