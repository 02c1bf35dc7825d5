package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestTenantOpensItsOwnFilesAndNoOthers(t *testing.T) {
	t.Parallel()
	require.Part(t, hasLandlock(), "Landlock")
	asEachUser(t, func(t *testing.T, n *node) {
		n.start()
		a := n.deploy("blog", `data.scratch = ["tmp/"]`, `build = "echo made >$CACHE_DIR/tool && ln -s $CACHE_DIR/tool tool"`)
		tenant, shop := a.add("acme"), n.deploy("shop")
		tenant.does("write", "tmp/mine", filepath.Join(tenant.environment()["TMPDIR"], "mine"))
		process := fmt.Sprintf("/proc/%d/", tenant.visit("/").pid())
		view, _ := os.Readlink(process + "cwd")
		data, temporary := tenant.dataDir(), tenant.environment()["TMPDIR"]

		const denied = "permission denied"
		a.cannot("read", denied, data, data+"/record", temporary+"/mine", view+"/tmp/mine", temporary+"/../output",
			process+"environ", process+"cwd/tmp/mine", process+"root"+data+"/record", process+"fd/1",
			shop.dataDir()+"/record", n.State()+"/private/keys.json", "/proc/"+strconv.Itoa(n.PID())+"/environ")
		a.cannot("write", denied, data+"/new", view+"/tmp/new", "tool", n.State()+"/private/new")
		a.cannot("remove", denied, data+"/record")
		a.does("read", "tool", "/etc/passwd", "/proc/self/environ")

		shared := filepath.Join("/tmp", filepath.Base(n.Dir))
		t.Cleanup(func() { check.OK(t, os.RemoveAll(shared)) })
		const moves = `cd "$DATA_DIR" && mkdir a b && : >a/file && ln a/file b/link && mv a b && : >"$TMPDIR/t" && ln "$TMPDIR/t" t && : >"$0"`
		n.run("exec", "blog", "--", "sh", "-c", moves, shared)
		check.Contains(t, n.exits(1, "exec", "blog", "--", "cat", data+"/record"), "Permission denied")
		for _, key := range []string{"build", "deploy.migrate"} {
			check.Contains(t, n.exits(1, "deploy", n.app("blog", fmt.Sprintf(`%s = "cat %s/record"`, key, data)).dir), "Permission denied")
		}
	})
}

func TestStateInTmpClosesItOnlyToAppsThatMustBeConfined(t *testing.T) {
	t.Parallel()
	require.Root(t)
	require.Part(t, hasLandlock(), "Landlock")
	dir, err := os.MkdirTemp("/tmp", "torpor-rig-")
	check.OK(t, errors.Join(err, os.Chmod(dir, 0o777)))
	t.Cleanup(func() { check.OK(t, fstree.Remove(dir)) })
	n := newNode(t)
	check.OK(t, os.Mkdir(dir+"/state", 0o700))
	check.OK(t, os.Symlink(dir+"/state", n.State()))
	n.start()
	check.Contains(t, n.Output(), "the state is in /tmp")

	a := n.deploy("blog")
	a.does("write", dir+"/alone")
	tenant := a.add("acme")
	tenant.cannot("read", "permission denied", a.dataDir()+"/record")
	a.order("restart")
	a.cannot("read", "permission denied", tenant.dataDir()+"/record")
}

// deployWithLimits deploys the test app, and skips the test if this machine cannot enforce the limits among its settings.
func (n *node) deployWithLimits(appName string, settings ...string) *app {
	n.t.Helper()
	require.Root(n.t)
	require.Part(n.t, n.Cgroup() != "", "cgroups")
	a := n.app(appName, settings...)
	if r := n.Try("", "deploy", a.dir); r.Status != 0 {
		check.Contains(n.t, r.Stderr, "cannot be enforced")
		require.Part(n.t, false, "a cgroup that can have limits")
	}
	return a
}

func TestRunningOutOfMemoryIsReportedAsThat(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const hog = `until [ -e $SWITCHES/hog ]; do sleep 0.05; done; s=0123456789abcdef; for i in $(seq 24); do s=$s$s; done`
	a := n.deployWithLimits("blog", fmt.Sprintf(`command = "(%s) & exec %s"`, hog, testApp), `limits = { memory = "64MiB", cpu = 2, pids = 500 }`)
	a.turnOn("hog")
	eventually(t, "it has failed", func() bool { return a.status().Failure != nil })
	a.awaitPhase(lifecycle.PhaseAsleep)
	for _, command := range []string{"status", "why", "logs", "events"} {
		check.Contains(t, a.order(command), "out of memory", "limits.memory")
	}
	a.turnOff("hog")
	check.Contains(t, n.exits(137, "exec", "blog", "--", "sh", "-c", "s=0123456789abcdef; for i in $(seq 24); do s=$s$s; done"), "out of memory")
}

func TestLimitThatCannotBeEnforcedRefusesTheStart(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--no-cgroups")
	a := n.app("blog", "limits.pids = 100")
	check.Contains(t, n.exits(1, "deploy", a.dir), "limits cannot be enforced", "they are turned off")
	check.Equal(t, "starts", a.count("start"), 0)
}

func TestStatusWarnsOfAListenerThatBypassesTheEdge(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	open, closed := n.deploy("open", fmt.Sprintf(`command = "HOST=0.0.0.0 exec %s"`, testApp), `network = "host"`), n.deploy("closed")
	port := open.environment()["PORT"]
	check.Contains(t, open.order("status"), "warning: open listens on", ":"+port, "$HOST")
	check.Contains(t, n.run("ls", "open", "--json"), ":"+port+`"`)
	check.Lacks(t, closed.order("status"), "warning")
	open.order("sleep")
	check.Equal(t, "a sleeper's listeners", len(open.status().PublicListeners), 0)
}
