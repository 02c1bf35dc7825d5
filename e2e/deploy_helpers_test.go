package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// Settings for the tests of deploys.
const (
	byHold    = `deploy.swap = "hold"`
	byOverlap = `deploy.swap = "overlap"`
	// unsettling keeps a release from settling for as long as a test lasts.
	unsettling = `deploy.settle = "1h"`
	// longStopGrace lets the test decide when a lingering process ends.
	longStopGrace = `stop.grace = "10m"`
)

// migrating makes the test app its own migration, and so swaps by hold.
func migrating() string { return "deploy.migrate = " + testAppAs("migrate") }

// ship makes a release that nothing serves yet, and returns its name.
func (a *app) ship(flags ...string) string {
	a.t.Helper()
	return strings.TrimSpace(a.node.run(append([]string{"ship", a.dir}, flags...)...))
}

// failsToDeploy deploys a release that must fail, and returns what was said of it.
func (a *app) failsToDeploy(flags ...string) string {
	a.t.Helper()
	return a.node.exits(1, append([]string{"deploy", a.dir}, flags...)...)
}

// downed deploys an app whose v1 is good, and whose v2 has migrated its data and failed.
func (n *node) downed(appName string, settings ...string) *app {
	n.t.Helper()
	a := n.deploy(appName, append(settings, migrating())...)
	a.turnOn("fail@v2")
	a.failsToDeploy()
	return a
}

// own returns the name of a switch for this instance alone.
func (a *app) own(name string) string { return name + "@" + strings.ReplaceAll(a.name, "/", ".") }

func (a *app) releases() (releases []string) {
	a.t.Helper()
	for _, r := range check.Decode[[]types.Release](a.t, a.node.run("releases", a.name, "--json")) {
		releases = append(releases, r.Release.String())
	}
	return releases
}

func (r reply) release() string { return r.header.Get("App-Release") }

func (a *app) assertServes(release string) {
	a.t.Helper()
	check.Equal(a.t, "release of "+a.name, a.visit("/").release(), release)
}

func (a *app) awaitServing(release name.Release) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%s serves %s", a.name, release), func() bool {
		s := a.status()
		return s.Phase == lifecycle.PhaseAwake && s.Serving == release
	})
}

func (a *app) awaitGood(release name.Release) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%s has settled on %s", a.name, release), func() bool { return a.status().Good == release })
}

// assertDown checks that nothing serves, since a release may have migrated the data.
func (a *app) assertDown(marker name.Release) {
	a.t.Helper()
	answered(a.t, a.get("/"), http.StatusServiceUnavailable, "down")
	a.awaitPhase(lifecycle.PhaseDown)
	check.Equal(a.t, "marker of "+a.name, a.status().Marker, marker)
}

func (a *app) assertSwappedBy(mode rollout.Mode) {
	a.t.Helper()
	check.Equal(a.t, "last swap of "+a.name, a.status().Swap, &types.Swap{Mode: mode})
}

// story returns the test app's entries of the given kinds, as in "start v1, exit v1".
func (a *app) story(kinds ...string) string {
	a.t.Helper()
	var told []string
	for _, e := range a.recorded(kinds...) {
		told = append(told, e.kind+" "+e.release)
	}
	return strings.Join(told, ", ")
}

// assertStory checks the starts and exits of servers, and the migrations between them.
func (a *app) assertStory(want string) {
	a.t.Helper()
	check.Equal(a.t, "story of "+a.name, a.story("start", "exit", "migrate"), want)
}

// assertNeverShared checks that the data never had two releases, two servers or two workers at once.
func (a *app) assertNeverShared() {
	a.t.Helper()
	check.Equal(a.t, "second writers of "+a.name, a.recorded("mixed", "overlap"), nil)
}

func (a *app) awaitGone(pid int) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("process %d of %s has gone", pid, a.name), func() bool { return !alive(pid) })
}

// watch is a deploy whose output can be read while it runs.
type watch struct {
	t      *testing.T
	cmd    *exec.Cmd
	output string // the file that gets both streams
}

func (a *app) watchDeploy(flags ...string) watch {
	a.t.Helper()
	args := append([]string{"deploy", a.dir, "--timeout", waitTimeout.String()}, flags...)
	w := watch{t: a.t, cmd: a.node.Command(a.t.Context(), args...), output: filepath.Join(a.t.TempDir(), "output")}
	f, err := os.Create(w.output)
	check.OK(a.t, err)
	w.cmd.Stdout, w.cmd.Stderr = f, f
	check.OK(a.t, errors.Join(w.cmd.Start(), f.Close()))
	return w
}

func (w watch) printed() string {
	w.t.Helper()
	text, err := os.ReadFile(w.output)
	check.OK(w.t, err)
	return string(text)
}

func (w watch) awaitLine(end string) {
	w.t.Helper()
	eventually(w.t, "the watch says "+end, func() bool { return strings.Contains(w.printed(), end+"\n") })
}

// wait returns the exit status.
func (w watch) wait() int {
	_ = w.cmd.Wait() // The status says how it ended.
	return w.cmd.ProcessState.ExitCode()
}
