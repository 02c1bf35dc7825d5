package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// app is an app's source, and one of its instances.
type app struct {
	t        *testing.T
	node     *node
	name     string // the instance's name
	host     string
	dir      string // the directory of the app's source
	switches string
	data     string // empty until it has been asked for
	inImage  bool   // the test app is the command of the app's image
}

// app writes an app's source. Each setting is a line of TOML with a dotted key.
// Unless they say otherwise it runs the test app, and settles at once.
func (n *node) app(appName string, settings ...string) *app {
	n.t.Helper()
	a := &app{
		t: n.t, node: n, name: appName, host: appName + ".localhost",
		dir: filepath.Join(n.Dir, "source", appName), switches: filepath.Join(n.Dir, "switches", appName),
	}
	check.OK(n.t, os.MkdirAll(a.switches, 0o755))
	a.configure(settings...)
	return a
}

func (n *node) deploy(appName string, settings ...string) *app {
	n.t.Helper()
	a := n.app(appName, settings...)
	a.deploy()
	return a
}

// sleeper deploys an app that has run once and is now asleep.
func (n *node) sleeper(appName string, settings ...string) *app {
	n.t.Helper()
	a := n.deploy(appName, settings...)
	a.order("sleep")
	return a
}

func (a *app) configure(settings ...string) {
	a.t.Helper()
	lines := slices.Clone(settings)
	appName, _, _ := strings.Cut(a.name, "/")
	byDefault := func(standard string) {
		key, _, _ := strings.Cut(standard, "=")
		if !slices.ContainsFunc(settings, func(s string) bool { return strings.HasPrefix(s, key) }) {
			lines = append(lines, standard)
		}
	}
	byDefault(fmt.Sprintf("name = %q", appName))
	byDefault(fmt.Sprintf("command = [%q]", testApp))
	byDefault(fmt.Sprintf("env.SWITCHES = %q", a.switches))
	byDefault(`deploy.settle = "0s"`)
	// The test app writes its record to its data directory. That file must not make
	// a deploy choose a hold, and no undo may erase it. Any other program keeps
	// torpor's defaults, because it may not bear a second server on its data.
	text := strings.Join(lines, "\n")
	if m, err := manifest.Parse(manifest.File, []byte(text)); err == nil && (strings.Contains(text, testApp) || a.inImage) {
		byDefault(`deploy.on_failure = "down"`)
		if !m.Holds() {
			byDefault(byOverlap)
		}
	}
	check.Write(a.t, a.dir, "torpor.toml", strings.Join(lines, "\n")+"\n")
}

func (a *app) deploy(flags ...string) {
	a.t.Helper()
	a.node.run(append([]string{"deploy", a.dir}, flags...)...)
}

// instance returns another instance of the app, which need not exist.
func (a *app) instance(local string) *app {
	other := *a
	other.name = a.name + "/" + local
	other.host = local + "." + a.host
	other.data = ""
	return &other
}

func (a *app) add(local string, flags ...string) *app {
	a.t.Helper()
	other := a.instance(local)
	a.node.run(append([]string{"instance", "add", other.name}, flags...)...)
	return other
}

// order runs a command on the instance, and returns its standard output.
func (a *app) order(command string) string {
	a.t.Helper()
	return a.node.run(command, a.name)
}

func (a *app) turnOn(name string) {
	a.t.Helper()
	check.Write(a.t, a.switches, name, "")
}

func (a *app) turnOff(name string) {
	a.t.Helper()
	check.OK(a.t, os.Remove(filepath.Join(a.switches, name)))
}

func (a *app) status() types.Status {
	a.t.Helper()
	s, err := a.node.api().Status(a.t.Context(), name.Instance(a.name))
	check.OK(a.t, err)
	return s
}

func (a *app) awakeBecause() (codes []lifecycle.AwakeCode) {
	a.t.Helper()
	for _, hold := range a.status().AwakeBecause {
		codes = append(codes, hold.Code)
	}
	return codes
}

func (a *app) awaitPhase(phase lifecycle.Phase) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%s is %s", a.name, phase), func() bool { return a.status().Phase == phase })
}

func (a *app) awaitWaiting(count int) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%d requests wait", count), func() bool { return *a.status().Waiting == count })
}

// events returns what has happened to the instance, without who asked for it.
func (a *app) events() (events []journal.Event) {
	a.t.Helper()
	query := journal.Query{Instance: name.Instance(a.name), Last: -1}
	check.OK(a.t, a.node.api().Events(a.t.Context(), query, func(e journal.Event) error {
		if e.Kind != lifecycle.Changed {
			events = append(events, e)
		}
		return nil
	}))
	return events
}

func (a *app) lastEvent() journal.Event {
	a.t.Helper()
	events := a.events()
	return events[len(events)-1]
}

// history returns the kinds of the instance's events, as in "wake sleep".
func (a *app) history() string {
	a.t.Helper()
	var kinds []string
	for _, e := range a.events() {
		kinds = append(kinds, string(e.Kind))
	}
	return strings.Join(kinds, " ")
}

func (a *app) assertHistory(want string) {
	a.t.Helper()
	check.Equal(a.t, "events of "+a.name, a.history(), want)
}

// entry is a line of the test app's record.
type entry struct {
	pid                   int
	release, kind, detail string
}

// recorded returns the test app's entries of the given kinds, in order.
func (a *app) recorded(kinds ...string) (entries []entry) {
	a.t.Helper()
	if a.data == "" {
		a.data = a.dataDir()
	}
	text, _ := os.ReadFile(filepath.Join(a.data, "record")) // A missing file counts as empty.
	for line := range strings.Lines(string(text)) {
		line, whole := strings.CutSuffix(line, "\n")
		if fields := strings.SplitN(line, " ", 4); whole && slices.Contains(kinds, fields[2]) {
			pid, err := strconv.Atoi(fields[0])
			check.OK(a.t, err)
			entries = append(entries, entry{pid: pid, release: fields[1], kind: fields[2], detail: fields[3]})
		}
	}
	return entries
}

func (a *app) count(kind string) int {
	a.t.Helper()
	return len(a.recorded(kind))
}

// await waits for the count-th entry of a kind, and returns it.
func (a *app) await(kind string, count int) entry {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%s records %s %d", a.name, kind, count), func() bool { return a.count(kind) >= count })
	return a.recorded(kind)[count-1]
}

// assertLife checks the test app's starts, signals and exits, and that no two
// servers had its data at once.
func (a *app) assertLife(want string) {
	a.t.Helper()
	var kinds []string
	for _, e := range a.recorded("start", "signal", "exit", "overlap") {
		kinds = append(kinds, e.kind)
	}
	check.Equal(a.t, "life of "+a.name, strings.Join(kinds, " "), want)
}

func (a *app) dataDir() string {
	a.t.Helper()
	s := a.status()
	if s.DataDir == nil {
		a.t.Fatalf("the status of %s has no data directory: %+v", a.name, s)
	}
	return *s.DataDir
}
