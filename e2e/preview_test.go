package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func (a *app) preview(local string, flags ...string) (*app, types.Promoted) {
	a.t.Helper()
	printed := a.node.run(append([]string{"deploy", a.dir, "--preview", local, "--json"}, flags...)...)
	return a.instance(local), check.Decode[types.Promoted](a.t, printed)
}

func (a *app) variable(key string) string {
	a.t.Helper()
	return check.Decode[map[string]string](a.t, a.visit("/env").body)[key]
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
	check.Equal(a.t, "entries in data, releases and views", a.entries(), [3]int{1, 1, 1})
	check.Equal(a.t, "instances", a.node.instances(), []name.Instance{name.Instance(a.name)})
	check.Equal(a.t, "releases", a.releases(), []string{"v1"})
	check.Equal(a.t, "channels", len(check.Decode[[]types.Channel](a.t, a.node.run("channel", "ls", a.name, "--json"))), 1)
}

func TestPreviewHasNeitherTheSecretsNorTheDataOfProduction(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("env", "set", "blog", "KEY=live", "ONLY_LIVE=1")
	n.run("env", "set", "blog", "--previews", "KEY=test")
	a := n.deploy("blog", keepsFiles, `build = "echo built with $KEY after $(cat $CACHE_DIR/key); echo $KEY > $CACHE_DIR/key"`)
	a.does("write", "db")
	check.Contains(t, n.exits(0, "deploy", a.dir, "--preview", "pr-1"), "built with test after\n")
	preview, made := a.preview("pr-1")
	check.Equal(t, "what was printed", []string{string(made.Instance), *made.URL, made.Release.String()}, []string{"blog/pr-1", *preview.status().URL, "v3"})

	check.Equal(t, "its secrets", preview.variable("KEY")+preview.variable("ONLY_LIVE"), "test")
	preview.cannot("read", "no such file", "db")
	if os.Geteuid() == 0 {
		preview.cannot("read", "permission denied", filepath.Join(a.dataDir(), "db"), filepath.Join(n.State(), "apps/blog/cache/key"))
	}
	n.run("env", "set", "blog", "KEY=live2")
	n.run("env", "set", "blog", "--previews", "KEY=test2")
	check.Equal(t, "the secrets after a change", a.variable("KEY")+" "+preview.variable("KEY"), "live2 test2")
	check.Contains(t, n.run("env", "ls", "blog", "--previews", "--reveal"), "KEY=test2")
	a.assertServes("v1")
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
