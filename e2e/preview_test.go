package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func (a *app) preview(local string, flags ...string) (*app, types.Promoted) {
	a.t.Helper()
	printed := a.node.run(append([]string{"deploy", a.dir, "--preview", local, "--json"}, flags...)...)
	return a.instance(local), decode[types.Promoted](a.t, printed)
}

func (a *app) variable(key string) string {
	a.t.Helper()
	return decode[map[string]string](a.t, a.visit("/env").body)[key]
}

// entries counts what the app has in the directories of its data, its releases and its views.
func (a *app) entries() (counts [3]int) {
	for n, dir := range []string{"data", "releases", "views"} {
		left, _ := filepath.Glob(filepath.Join(a.node.State(), "apps", a.name, dir, "*")) // The pattern is valid.
		counts[n] = len(left)
	}
	return counts
}

func (a *app) awaitOnlyProductionsFiles() {
	a.t.Helper()
	eventually(a.t, "only production has files", func() bool { return a.entries() == [3]int{1, 1, 1} })
}

// assertOnlyProductionRemains checks that an app's previews have left nothing but events.
func (a *app) assertOnlyProductionRemains() {
	a.t.Helper()
	equal(a.t, "entries in data, releases and views", a.entries(), [3]int{1, 1, 1})
	equal(a.t, "instances", a.node.instances(), []name.Instance{name.Instance(a.name)})
	equal(a.t, "releases", a.releases(), []string{"v1"})
	equal(a.t, "channels", len(decode[[]types.Channel](a.t, a.node.run("channel", "ls", a.name, "--json"))), 1)
}

func TestPreviewHasNeitherTheSecretsNorTheDataOfProduction(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("env", "set", "blog", "KEY=live", "ONLY_LIVE=1")
	n.run("env", "set", "blog", "--previews", "KEY=test")
	a := n.deploy("blog", keepsFiles, `build = "echo built with $KEY after $(cat $CACHE_DIR/key); echo $KEY > $CACHE_DIR/key"`)
	a.does("write", "db")
	contains(t, n.exits(0, "deploy", a.dir, "--preview", "pr-1"), "built with test after\n")
	preview, made := a.preview("pr-1")
	equal(t, "what was printed", []string{string(made.Instance), *made.URL, made.Release.String()}, []string{"blog/pr-1", *preview.status().URL, "v3"})

	equal(t, "its secrets", preview.variable("KEY")+preview.variable("ONLY_LIVE"), "test")
	preview.cannot("read", "no such file", "db")
	if os.Geteuid() == 0 {
		preview.cannot("read", "permission denied", filepath.Join(a.dataDir(), "db"), filepath.Join(n.State(), "apps/blog/cache/key"))
	}
	n.run("env", "set", "blog", "KEY=live2")
	n.run("env", "set", "blog", "--previews", "KEY=test2")
	equal(t, "the secrets after a change", a.variable("KEY")+" "+preview.variable("KEY"), "live2 test2")
	contains(t, n.run("env", "ls", "blog", "--previews", "--reveal"), "KEY=test2")
	a.assertServes("v1")
}

func TestPreviewKeepsToItsOwnNameAndChannel(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("blog")
	a.preview("pr")
	equal(t, "instances", n.instances(), []name.Instance{"blog/pr"})
	a.deploy()
	a.add("acme")
	contains(t, n.exits(1, "deploy", a.dir, "--preview", "acme"), "not a preview")
	contains(t, n.exits(1, "instance", "set", "blog/acme", "--channel", "preview-pr"), "belongs to the preview")
	contains(t, n.exits(1, "instance", "set", "blog/pr", "--channel", "stable"), "own channel")
	for _, flags := range [][]string{{"--preview", ""}, {"--ttl", "1h"}, {"--preview", "Bad/Name"}, {"--preview", "x", "--channel", "y"}} {
		n.exits(2, append([]string{"deploy", a.dir}, flags...)...)
	}
	equal(t, "releases", a.releases(), []string{"v1", "v2"})
	long, _ := a.preview(strings.Repeat("a", 63))
	long.assertServes("v3")
}

func TestPreviewGoesWhenItsTimeEndsUnlessRenewed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", keepsFiles)
	_, first := a.preview("pr", "--ttl", "1h")
	preview, renewed := a.preview("pr")
	atLeast(t, "the renewal", renewed.ExpiresAt.Sub(*first.ExpiresAt), 6*24*time.Hour)
	equal(t, "its end", preview.status().ExpiresAt, renewed.ExpiresAt)

	a.deploy("--preview", "pr", "--ttl", "1s", "--detach")
	n.kill()
	n.start()
	a.awaitOnlyProductionsFiles()
	a.assertOnlyProductionRemains()
	equal(t, "the next release", a.ship(), "v5")
}

// dieRemoving kills the node when an instance has left the catalog but still runs, and starts it again.
func (a *app) dieRemoving() {
	a.t.Helper()
	a.visit("/")
	a.turnOn(a.own("linger"))
	removal := a.node.begin("rm", a.name)
	eventually(a.t, "it has left the list", func() bool { return !slices.Contains(a.node.instances(), name.Instance(a.name)) })
	a.node.kill()
	removal()
	a.turnOff(a.own("linger"))
	a.node.start()
}

func TestPreviewsReleasesGoThoughTheNodeDiesRemovingIt(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", keepsFiles)
	preview, _ := a.preview("pr")
	preview.dieRemoving()
	a.awaitOnlyProductionsFiles()
	a.assertOnlyProductionRemains()
}

func TestPreviewThatIsRemovedInAnyPhaseLeavesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", keepsFiles, migrating(), `deploy.drain = "0s"`, `schedule = [{ name = "sweep", every = "1h", path = "/tick" }]`)
	server := a.visit("/").pid()
	for _, phase := range []lifecycle.Phase{lifecycle.PhaseAwake, lifecycle.PhaseAsleep, lifecycle.PhaseWaking, lifecycle.PhaseStopped, lifecycle.PhaseDown} {
		preview, _ := a.preview(string(phase))
		n.run("env", "set", preview.name, "OWN=1")
		switch phase {
		case lifecycle.PhaseAsleep:
			preview.order("sleep")
		case lifecycle.PhaseStopped:
			preview.order("stop")
		case lifecycle.PhaseWaking:
			a.turnOn(preview.own("unready"))
			a.deploy("--preview", string(phase), "--detach")
		case lifecycle.PhaseDown:
			a.turnOn(preview.own("fail"))
			a.failsToDeploy("--preview", string(phase))
		default:
		}
		preview.awaitPhase(phase)
		n.run("rm", preview.name)
		a.assertOnlyProductionRemains()
		equal(t, "processes", rig.ProcessesIn(n.Dir), []int{server})
		equal(t, "its host", preview.get("/").reason(), "unknown-host")
	}
	again, _ := a.preview("awake")
	equal(t, "an earlier namesake's secret", again.variable("OWN"), "")
}

func TestAppThatWasOnlyAPreviewGoesWithIt(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	preview, _ := n.app("blog", keepsFiles, `build = "touch $CACHE_DIR/x"`).preview("pr")
	n.run("rm", preview.name)
	contains(t, n.exits(1, "releases", "blog"), "no app")
	eventually(t, "its directory has gone", func() bool { return !exists(filepath.Join(n.State(), "apps", "blog")) })
}

func TestOneCallMakesATenantWithItsSecretsAndHosts(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("crm", keepsFiles, migrating(), `instance_host = "{instance}.crm.example"`)
	a.host = "crm.example"
	tenant := a.instance("acme")
	change := types.InstanceChange{Env: map[string]string{"PLAN": "pro"}, Hosts: []name.Host{"crm.acme.example"}}
	for _, created := range []bool{true, false} {
		saved, err := n.api().SaveInstance(t.Context(), "crm/acme", change, true)
		must(t, err)
		equal(t, "created", saved.Created, created)
		for _, tenant.host = range []string{"acme.crm.example", "crm.acme.example"} {
			equal(t, "its plan", tenant.variable("PLAN"), "pro")
		}
	}
	tenant.assertHistory("migrate wake")

	change.Env["PLAN"] = "max"
	_, err := n.api().SaveInstance(t.Context(), "crm/rival", change, true)
	contains(t, fmt.Sprint(err), "belongs to crm/acme")
	equal(t, "a secret from the call that was refused", a.add("rival").variable("PLAN"), "")
}

func TestPreviewThatIsRemovedDuringItsBuildIsNeverMade(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", keepsFiles)
	a.configure(`build = "echo building; sleep 600"`)
	deploy := a.watchDeploy("--preview", "pr")
	deploy.awaitLine("| building")
	n.run("rm", "blog/pr")
	deploy.awaitLine("the preview blog/pr was removed while it was being deployed")
	equal(t, "exit status", deploy.wait(), 1)
	a.assertOnlyProductionRemains()
}

func TestPreviewIsNeverTakenForATenant(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.preview("pr")
	contains(t, n.exits(1, "instance", "add", "blog/pr"), "is a preview")
	contains(t, n.exits(1, "instance", "import", "blog", write(t, t.TempDir(), "list.csv", "name\npr\n")), "is a preview")
}

func TestSeedFromTheAppsOwnDirectoryNeedsKeptPaths(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("blog")
	contains(t, n.exits(2, "deploy", a.dir, "--seed", a.dir), "data.keep, and there are none")
}
