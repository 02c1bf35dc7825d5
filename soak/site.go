package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// app is a copy of the test app, with its own sleep and nap settings.
type app struct {
	name       name.App
	nap, idle  string
	holds      bool // its deploys are hold swaps, which end WebSockets by design
	h2c        bool
	hibernates bool // it does so soon after it naps, if the machine has swap, and keeps its WebSockets meanwhile
}

var apps = []app{
	{name: "overlapper", nap: "100ms", idle: "400ms"},
	{name: "holder", nap: "100ms", idle: "400ms", holds: true},
	{name: "napper", nap: "30ms", idle: "1h"},
	{name: "streamer", nap: "30ms", idle: "2s", h2c: true},
	{name: "hibernator", nap: "30ms", idle: "1h", hibernates: true},
	{name: "sleeper", nap: "never", idle: "100ms"},
}

func (a app) host() string { return string(a.name) + ".localhost" }

const manifestFormat = `name = %q
command = [%q]
protocol = %q
env = { SWITCHES = "/nonexistent", DEPLOY = "%d", IDLE_TIMEOUT = %q }
sleep = { nap = %q, idle = %q, hibernate = %q, streams = %q, max_frozen = "1s" }
deploy = { swap = %q, settle = "200ms" }
`

// buildTimeout allows for an empty build cache on a slow machine.
const buildTimeout = 10 * time.Minute

// site owns a run's files and processes. One goroutine at a time may use it.
type site struct {
	dir      string
	nodes    []*rig.Node
	owners   map[name.App]int // indexes in nodes
	api      *client.Client   // the first node's
	edges    []string         // each node's address
	deploys  int
	cleanups []func() error // close runs them, the latest first
}

func newSite(size int) (*site, error) {
	dir, remove, err := rig.TempDir()
	if err != nil {
		return nil, err
	}
	s := &site{dir: dir, owners: make(map[name.App]int), cleanups: []func() error{remove}}
	for index := range size {
		s.nodes = append(s.nodes, &rig.Node{Binary: s.torpor(), Dir: filepath.Join(dir, nodeName(index)), Addr: rig.OwnAddress()})
	}
	s.api = apiOf(s.nodes[0])
	return s, nil
}

func apiOf(n *rig.Node) *client.Client { return client.New(statedir.Dir(n.State())) }

func (s *site) torpor() string  { return filepath.Join(s.dir, "torpor") }
func (s *site) testApp() string { return filepath.Join(s.dir, "testapp") }

// open builds the programs, starts the nodes and deploys the apps.
func (s *site) open(ctx context.Context) error {
	syscall.Umask(0o022) // Apps' users must be able to run what is built.
	// An interrupted build's files go with the site.
	if err := os.Setenv("GOTMPDIR", s.dir); err != nil {
		return err
	}
	defer func() { _ = os.Unsetenv("GOTMPDIR") }()
	// Killing the go command would orphan its compilers.
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), buildTimeout)
	defer cancel()
	// The race detector's own memory would hide a leak.
	if err := errors.Join(rig.Build(lasting, "cmd/torpor", s.torpor(), "-race=false"), ctx.Err()); err != nil {
		return err
	}
	if err := errors.Join(rig.Build(lasting, "e2e/testapp", s.testApp(), "-race=false"), os.Unsetenv("TORPOR_URL"), ctx.Err()); err != nil {
		return err
	}
	if err := s.startNodes(ctx); err != nil {
		return err
	}
	for n, a := range apps {
		if err := s.deploy(a); err != nil {
			return err
		}
		if len(s.nodes) == 1 {
			continue
		}
		if err := s.move(a, n%len(s.nodes)); err != nil {
			return err
		}
	}
	return nil
}

// startNodes gives each node a listener that outlives its process, as systemd does.
func (s *site) startNodes(ctx context.Context) error {
	for _, n := range s.nodes {
		if err := os.Mkdir(n.Dir, 0o755); err != nil {
			return err
		}
		release, err := n.OpenListener()
		if err != nil {
			return err
		}
		s.cleanups, s.edges = append(s.cleanups, release), append(s.edges, n.Addr)
	}
	if len(s.nodes) == 1 {
		return s.nodes[0].Start()
	}
	return s.startCluster(ctx)
}

// deploy returns once a new release has settled.
func (s *site) deploy(a app) error {
	s.deploys++
	swap := "overlap"
	if a.holds {
		swap = "hold"
	}
	protocol, idleTimeout := manifest.HTTP, ""
	if a.h2c {
		protocol, idleTimeout = manifest.H2C, "500ms" // This timeout expires during some of the app's naps.
	}
	hibernate, streams := "never", manifest.CountStreams
	if a.hibernates {
		hibernate, streams = "50ms", manifest.KeepStreams
	}
	dir := filepath.Join(s.dir, "source", string(a.name))
	text := fmt.Appendf(nil, manifestFormat, a.name, s.testApp(), protocol, s.deploys, idleTimeout, a.nap, a.idle, hibernate, streams, swap)
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, manifest.File), text, 0o644)); err != nil {
		return err
	}
	_, err := s.nodes[s.deploys%len(s.nodes)].Run("deploy", dir)
	return err
}

func (s *site) lastOutput() (all string) {
	const most = 3000
	for index, n := range s.nodes {
		output := n.Output()
		all += fmt.Sprintf("the last output of %s:\n%s", nodeName(index), output[max(0, len(output)-most):])
	}
	return all
}

// close ends and removes everything.
func (s *site) close() (err error) {
	for _, n := range s.nodes {
		err = errors.Join(err, stop(n))
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

// stop ends a node. Whatever outlives it is an error.
func stop(n *rig.Node) (err error) {
	if n.Running() {
		err = n.Stop()
	}
	_, absent := os.Stat(n.Cgroup())
	if absent == nil || rig.ProcessesIn(n.Dir) != nil { // Start a node to adopt the launches that are left, and to stop them.
		err = errors.Join(err, errors.New("processes or cgroups outlived the node"), n.Start(), n.Stop())
	}
	for _, pid := range rig.ProcessesIn(n.Dir) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have exited.
	}
	return err
}
