package fakenode

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// Settings that many tests give an app.
const (
	ByHold     = `deploy.swap = "hold"`
	ByOverlap  = `deploy.swap = "overlap"`
	ByAuto     = `deploy.swap = "auto"`
	Migrating  = `deploy.migrate = ["migrate"]`
	Unsettling = `deploy.settle = "1h"` // so a release does not settle unless the test waits that long
	KeepsFiles = `data = { keep = ["db", "media/"], scratch = ["tmp/"] }`
	NeedsDB    = `needs = ["db"]`
	// Rarely is a schedule's time for tests that run it by hand.
	Rarely = `cron = "0 0 29 2 *"`
)

// appVariable tells a process whose switches to read. A build has no other way to know its app.
const appVariable = "SWITCHES"

// Sweep declares one schedule of that name.
func Sweep(keys ...string) string {
	return `schedule = [{ name = "sweep", ` + strings.Join(keys, ", ") + " }]"
}

// Worker declares one worker.
func Worker(always bool) string {
	return fmt.Sprintf(`worker = [{ name = "queue", command = ["worker"], always = %t }]`, always)
}

// App is an app's source, and one of its instances.
type App struct {
	Node *Node
	Name string // the instance's name
	Host string
	Dir  string // the directory of the app's source

	t    *testing.T
	data string // empty until it has been asked for
}

// App writes an app's source. Each setting is a line of TOML with a dotted key.
func (n *Node) App(appName string, settings ...string) *App {
	n.t.Helper()
	a := &App{t: n.t, Node: n, Name: appName, Host: appName + ".localhost", Dir: filepath.Join(n.Dir, "source", appName)}
	a.Configure(settings...)
	return a
}

// Deploy writes an app's source and deploys it.
func (n *Node) Deploy(appName string, settings ...string) *App {
	n.t.Helper()
	a := n.App(appName, settings...)
	a.Deploy()
	return a
}

// Sleeper deploys an app that has run once and is now asleep.
func (n *Node) Sleeper(appName string, settings ...string) *App {
	n.t.Helper()
	a := n.Deploy(appName, settings...)
	a.Order("sleep")
	return a
}

// Database deploys a sleeping TCP app that only its dependents can reach.
func (n *Node) Database(appName string, settings ...string) *App {
	n.t.Helper()
	return n.Sleeper(appName, append(settings, `tcp = [{}]`)...)
}

// Downed deploys an app whose v1 is good, and whose v2 has migrated its data and failed.
func (n *Node) Downed(appName string, settings ...string) *App {
	n.t.Helper()
	a := n.Deploy(appName, append(settings, Migrating)...)
	a.TurnOn("fail@v2")
	a.FailsToDeploy()
	return a
}

func (a *App) appName() string { return string(name.Instance(a.Name).App()) }

// Configure rewrites the app's manifest. Unless the settings say otherwise, a release settles at once.
func (a *App) Configure(settings ...string) {
	a.t.Helper()
	lines := slices.Clone(settings)
	byDefault := func(standard string) {
		key, _, _ := strings.Cut(standard, "=")
		if !slices.ContainsFunc(settings, func(s string) bool { return strings.HasPrefix(s, key) }) {
			lines = append(lines, standard)
		}
	}
	byDefault(fmt.Sprintf("name = %q", a.appName()))
	byDefault(`command = ["server"]`)
	byDefault(fmt.Sprintf("env.%s = %q", appVariable, a.appName()))
	byDefault(`deploy.settle = "0s"`)
	// Unless it is stateless, the app writes its record to its data directory. That
	// file must not make a deploy choose a hold, and no undo may erase it.
	stateless, _ := a.Node.switches.read(a.appName(), "stateless")
	if m, err := manifest.Parse(manifest.File, []byte(strings.Join(lines, "\n"))); err == nil && !stateless {
		byDefault(`deploy.on_failure = "down"`)
		if !m.Holds() {
			byDefault(ByOverlap)
		}
	}
	check.Write(a.t, a.Dir, manifest.File, strings.Join(lines, "\n")+"\n")
}

// TurnOn turns on one of the switches that steer the app's processes:
//
//	fail           a server exits 1 as it starts, as it does if $BROKEN is set
//	jealous        a server exits 1 as it starts if another server has its data
//	deaf           a server does not listen yet
//	unready        a server answers 503 to every probe, and a check fails
//	linger         once signalled, a server does not exit
//	hold           ticks and jobs do not end
//	job-fail       a job exits 7
//	worker-fail    a worker exits 1 as it starts
//	worker-linger  once signalled, a worker does not exit
//	migrate-hold   a migration does not end
//	migrate-fail   a migration exits 1
//	build-hold     a build does not end
//	stateless      nothing is recorded, so the data directory stays empty
//
// A switch named as in fail@v2 is for that release alone, and one from [App.Own] for one instance.
func (a *App) TurnOn(key string) { a.Node.switches.set(a.appName(), key, true) }

// TurnOff undoes [App.TurnOn].
func (a *App) TurnOff(key string) { a.Node.switches.set(a.appName(), key, false) }

// Own returns the name of a switch for this instance alone.
func (a *App) Own(key string) string { return key + "@" + a.Name }

// BeginDeploy starts `torpor deploy` with the given flags.
func (a *App) BeginDeploy(flags ...string) *Command {
	return a.Node.Begin(append([]string{"deploy", a.Dir}, flags...)...)
}

// Deploy deploys the app's source as it is now.
func (a *App) Deploy(flags ...string) {
	a.t.Helper()
	a.Node.Run(append([]string{"deploy", a.Dir}, flags...)...)
}

// FailsToDeploy deploys a release that must fail, and returns what was said of it.
func (a *App) FailsToDeploy(flags ...string) string {
	a.t.Helper()
	return a.Node.Exits(1, append([]string{"deploy", a.Dir}, flags...)...)
}

// Ship makes a release that nothing serves yet, and returns its name.
func (a *App) Ship() string {
	a.t.Helper()
	return strings.TrimSpace(a.Node.Run("ship", a.Dir))
}

// Instance returns another instance of the app, which need not exist.
func (a *App) Instance(local string) *App {
	return &App{t: a.t, Node: a.Node, Name: a.Name + "/" + local, Host: local + "." + a.Host, Dir: a.Dir}
}

// Add adds an instance.
func (a *App) Add(local string, flags ...string) *App {
	a.t.Helper()
	other := a.Instance(local)
	a.Node.Run(append([]string{"instance", "add", other.Name}, flags...)...)
	return other
}

// WithInstances adds instances, and leaves each awake and settled on v1. It returns them after a itself.
func (a *App) WithInstances(locals ...string) Group {
	a.t.Helper()
	all := Group{a}
	for _, local := range locals {
		other := a.Add(local)
		other.Visit("/")
		other.AwaitGood(1)
		all = append(all, other)
	}
	return all
}

// Preview deploys a preview, and returns it with what the command printed.
func (a *App) Preview(local string, flags ...string) (*App, types.Promoted) {
	a.t.Helper()
	printed := a.Node.Run(append([]string{"deploy", a.Dir, "--preview", local, "--json"}, flags...)...)
	return a.Instance(local), check.Decode[types.Promoted](a.t, printed)
}

// Order runs a command on the instance, and returns its standard output.
func (a *App) Order(command string) string {
	a.t.Helper()
	return a.Node.Run(command, a.Name)
}

// LockData locks the instance's data, as a restore does.
func (a *App) LockData() *supervisor.DataLock {
	a.t.Helper()
	r, _ := a.Node.Catalog().Resolve(name.Instance(a.Name))
	lock, err := a.Node.current().supervisor.LockData(a.t.Context(), r, lifecycle.ByData)
	check.OK(a.t, err)
	return lock
}

// Packed returns a directory as a bundle.
func Packed(t *testing.T, dir string) string {
	t.Helper()
	var archive strings.Builder
	_, _, err := bundle.Pack(&archive, dir, bundle.PackOptions{})
	check.OK(t, err)
	return archive.String()
}

// Group is several instances of an app.
type Group []*App

// Sleep puts each instance to sleep.
func (g Group) Sleep() {
	for _, a := range g {
		a.Order("sleep")
	}
}

// Started returns the instances on which a release has ever started.
func (g Group) Started(release string) Group {
	return slices.DeleteFunc(slices.Clone(g), func(a *App) bool { return !strings.Contains(a.Story("start"), "start "+release) })
}
