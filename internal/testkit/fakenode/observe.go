package fakenode

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// Status returns the instance's status.
func (a *App) Status() types.Status {
	a.t.Helper()
	s, err := a.Node.API().Status(a.t.Context(), name.Instance(a.Name))
	check.OK(a.t, err)
	return s
}

// DataDir returns the instance's data directory.
func (a *App) DataDir() string {
	a.t.Helper()
	return *a.Status().DataDir
}

// Releases returns the names of the app's releases.
func (a *App) Releases() (releases []string) {
	a.t.Helper()
	for _, r := range check.Decode[[]types.Release](a.t, a.Node.Run("releases", a.Name, "--json")) {
		releases = append(releases, r.Release.String())
	}
	return releases
}

// ReleaseDirs returns the directories of the app's releases, whole or not.
func (a *App) ReleaseDirs() []string {
	dirs, _ := filepath.Glob(filepath.Join(a.Node.State(), "apps", a.Name, "releases", "*")) // The pattern is valid.
	return dirs
}

// Timers returns the instance's timers.
func (a *App) Timers() []types.Timer {
	a.t.Helper()
	return check.Decode[[]types.Timer](a.t, a.Node.Run("schedule", "ls", a.Name, "--json"))
}

// Variable visits the instance, and returns a variable of the server that answered.
func (a *App) Variable(key string) string {
	a.t.Helper()
	return check.Decode[map[string]string](a.t, a.Visit("/env").Body)[key]
}

// AssertSees checks variables of the instance's server.
func (a *App) AssertSees(want map[string]string) {
	a.t.Helper()
	for key, value := range want {
		check.Equal(a.t, key+" of "+a.Name, a.Variable(key), value)
	}
}

// AssertServes checks which release answers a visitor.
func (a *App) AssertServes(release string) {
	a.t.Helper()
	check.Equal(a.t, "release of "+a.Name, a.Visit("/").Release(), release)
}

// AssertDown checks that nothing serves, since a release may have migrated the data.
func (a *App) AssertDown(marker name.Release) {
	a.t.Helper()
	Answered(a.t, a.Get("/"), http.StatusServiceUnavailable, "down")
	a.AwaitPhase(lifecycle.PhaseDown)
	check.Equal(a.t, "marker of "+a.Name, a.Status().Marker, marker)
}

// AssertSwappedBy checks the mode of the instance's last swap.
func (a *App) AssertSwappedBy(mode rollout.Mode) {
	a.t.Helper()
	check.Equal(a.t, "last swap of "+a.Name, a.Status().Swap, &types.Swap{Mode: mode})
}

// AwaitPhase waits until the instance is in a phase.
func (a *App) AwaitPhase(phase lifecycle.Phase) {
	a.t.Helper()
	Eventually(a.t, fmt.Sprintf("%s is %s", a.Name, phase), func() bool { return a.Status().Phase == phase })
}

// AwakeBecause returns the reasons for which the instance is awake.
func (a *App) AwakeBecause() (codes []lifecycle.AwakeCode) {
	a.t.Helper()
	for _, reason := range a.Status().AwakeBecause {
		codes = append(codes, reason.Code)
	}
	return codes
}

// AwaitReason waits until the instance is awake for a reason, and returns its detail.
func (a *App) AwaitReason(code lifecycle.AwakeCode) string {
	a.t.Helper()
	Eventually(a.t, fmt.Sprintf("%s is awake for %s", a.Name, code), func() bool { return slices.Contains(a.AwakeBecause(), code) })
	return a.Status().AwakeBecause[slices.Index(a.AwakeBecause(), code)].Detail
}

// AwaitWaiting waits until that many requests wait at the instance's gate.
func (a *App) AwaitWaiting(count int) {
	a.t.Helper()
	Eventually(a.t, fmt.Sprintf("%d requests wait", count), func() bool { return *a.Status().Waiting == count })
}

// AwaitServing waits until the instance is awake on a release.
func (a *App) AwaitServing(release name.Release) {
	a.t.Helper()
	Eventually(a.t, fmt.Sprintf("%s serves %s", a.Name, release), func() bool {
		s := a.Status()
		return s.Phase == lifecycle.PhaseAwake && s.Serving == release
	})
}

// AwaitGood waits until a release has settled on the instance.
func (a *App) AwaitGood(release name.Release) {
	a.t.Helper()
	Eventually(a.t, fmt.Sprintf("%s has settled on %s", a.Name, release), func() bool { return a.Status().Good == release })
}

// AwaitGone waits until a process has ended.
func (a *App) AwaitGone(pid int) {
	a.t.Helper()
	Eventually(a.t, fmt.Sprintf("process %d has gone", pid), func() bool { return !slices.Contains(a.Node.PIDs(), pid) })
}

// Events returns what has happened to the instance, without who asked for it.
func (a *App) Events() (events []journal.Event) {
	a.t.Helper()
	query := journal.Query{Instance: name.Instance(a.Name), Last: -1}
	check.OK(a.t, a.Node.API().Events(a.t.Context(), query, func(e journal.Event) error {
		if e.Kind != lifecycle.Changed {
			events = append(events, e)
		}
		return nil
	}))
	return events
}

// LastEvent returns the last of [App.Events].
func (a *App) LastEvent() journal.Event {
	a.t.Helper()
	events := a.Events()
	return events[len(events)-1]
}

// EventsOf returns the instance's events of one kind.
func (a *App) EventsOf(kind lifecycle.Kind) []journal.Event {
	a.t.Helper()
	return slices.DeleteFunc(a.Events(), func(e journal.Event) bool { return e.Kind != kind })
}

// AwaitEvent waits for the count-th event of a kind, and returns it.
func (a *App) AwaitEvent(kind lifecycle.Kind, count int) journal.Event {
	a.t.Helper()
	Eventually(a.t, fmt.Sprintf("%s has %s event %d", a.Name, kind, count), func() bool { return len(a.EventsOf(kind)) >= count })
	return a.EventsOf(kind)[count-1]
}

// History returns the kinds of the instance's events, as in "wake sleep".
func (a *App) History() string {
	a.t.Helper()
	var kinds []string
	for _, e := range a.Events() {
		kinds = append(kinds, string(e.Kind))
	}
	return strings.Join(kinds, " ")
}

// AssertHistory checks [App.History].
func (a *App) AssertHistory(want string) {
	a.t.Helper()
	check.Equal(a.t, "events of "+a.Name, a.History(), want)
}

// Entry is a line of the record that the app keeps in its data directory.
type Entry struct {
	PID                   int
	Release, Kind, Detail string
}

// Recorded returns the app's entries of the given kinds, in order.
func (a *App) Recorded(kinds ...string) (entries []Entry) {
	a.t.Helper()
	if a.data == "" {
		a.data = a.DataDir()
	}
	text, _ := os.ReadFile(filepath.Join(a.data, "record")) // A missing file counts as empty.
	for line := range strings.Lines(string(text)) {
		line, whole := strings.CutSuffix(line, "\n")
		if fields := strings.SplitN(line, " ", 4); whole && slices.Contains(kinds, fields[2]) {
			pid, err := strconv.Atoi(fields[0])
			check.OK(a.t, err)
			entries = append(entries, Entry{PID: pid, Release: fields[1], Kind: fields[2], Detail: fields[3]})
		}
	}
	return entries
}

// Count returns how many entries of a kind the app has recorded.
func (a *App) Count(kind string) int {
	a.t.Helper()
	return len(a.Recorded(kind))
}

// Await waits for the count-th entry of a kind, and returns it.
func (a *App) Await(kind string, count int) Entry {
	a.t.Helper()
	Eventually(a.t, fmt.Sprintf("%s records %s %d", a.Name, kind, count), func() bool { return a.Count(kind) >= count })
	return a.Recorded(kind)[count-1]
}

// Story returns the app's entries of the given kinds, as in "start v1, exit v1".
func (a *App) Story(kinds ...string) string {
	a.t.Helper()
	var told []string
	for _, e := range a.Recorded(kinds...) {
		told = append(told, e.Kind+" "+e.Release)
	}
	return strings.Join(told, ", ")
}

// AssertStory checks the starts and exits of servers, and the migrations between them.
func (a *App) AssertStory(want string) {
	a.t.Helper()
	check.Equal(a.t, "story of "+a.Name, a.Story("start", "exit", "migrate"), want)
}

// AssertLife checks the servers' starts, signals and exits, and that no two servers had the data at once.
func (a *App) AssertLife(want string) {
	a.t.Helper()
	var kinds []string
	for _, e := range a.Recorded("start", "signal", "exit", "overlap") {
		kinds = append(kinds, e.Kind)
	}
	check.Equal(a.t, "life of "+a.Name, strings.Join(kinds, " "), want)
}

// AssertNeverShared checks that the data never had two releases, two servers or two workers at once.
func (a *App) AssertNeverShared() {
	a.t.Helper()
	check.Equal(a.t, "second writers of "+a.Name, a.Recorded("mixed", "overlap"), nil)
}
