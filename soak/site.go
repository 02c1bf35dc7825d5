package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/api/client"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/rig"
	"github.com/torpor-host/torpor/internal/state"
)

// app is a copy of the test app, with its own way to rest.
type app struct {
	name      name.App
	nap, idle string
	holds     bool // its deploys are hold swaps, which end WebSockets by design
	h2c       bool
}

var apps = []app{
	{name: "overlapper", nap: "100ms", idle: "400ms"},
	{name: "holder", nap: "100ms", idle: "400ms", holds: true},
	{name: "napper", nap: "30ms", idle: "1h"},
	{name: "streamer", nap: "30ms", idle: "2s", h2c: true},
	{name: "sleeper", nap: "never", idle: "100ms"},
}

func (a app) host() string { return string(a.name) + ".localhost" }

const manifestFormat = `name = %q
command = [%q]
protocol = %q
env = { SWITCHES = "/nonexistent", EDITION = "%d", IDLE_TIMEOUT = %q }
sleep = { nap = %q, idle = %q }
deploy = { swap = %q, settle = "200ms" }
`

// buildPatience allows for an empty build cache on a slow machine.
const buildPatience = 10 * time.Minute

// site owns a run's files and processes. One goroutine at a time may use it.
type site struct {
	node    *rig.Node
	api     *client.Client
	edge    string
	deploys int
	remove  func() error
}

func newSite() (*site, error) {
	dir, remove, err := rig.TempDir()
	if err != nil {
		return nil, err
	}
	node := &rig.Node{Binary: filepath.Join(dir, "torpor"), Dir: dir, Addr: rig.OwnAddress()}
	return &site{node: node, api: client.New(state.Dir(node.State())), remove: remove}, nil
}

func (s *site) testApp() string { return filepath.Join(s.node.Dir, "testapp") }

// open builds the programs, starts the node and deploys the apps.
func (s *site) open(ctx context.Context) error {
	syscall.Umask(0o022) // Apps' users must be able to run what is built.
	// An interrupted build's files go with the site.
	if err := os.Setenv("GOTMPDIR", s.node.Dir); err != nil {
		return err
	}
	defer func() { _ = os.Unsetenv("GOTMPDIR") }()
	// Killing the go command would orphan its compilers.
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), buildPatience)
	defer cancel()
	// The race detector's own memory would hide a leak.
	if err := errors.Join(rig.Build(lasting, "cmd/torpor", s.node.Binary, "-race=false"), ctx.Err()); err != nil {
		return err
	}
	if err := errors.Join(rig.Build(lasting, "e2e/testapp", s.testApp(), "-race=false"), os.Unsetenv("TORPOR_URL"), ctx.Err()); err != nil {
		return err
	}
	if err := s.node.Start(); err != nil {
		return err
	}
	s.edge = s.node.Addr
	for _, a := range apps {
		if err := s.deploy(a); err != nil {
			return err
		}
	}
	return nil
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
		protocol, idleTimeout = manifest.H2C, "500ms" // That passes during some of its naps.
	}
	dir := filepath.Join(s.node.Dir, "source", string(a.name))
	text := fmt.Appendf(nil, manifestFormat, a.name, s.testApp(), protocol, s.deploys, idleTimeout, a.nap, a.idle, swap)
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, manifest.File), text, 0o644)); err != nil {
		return err
	}
	_, err := s.node.Run("deploy", dir)
	return err
}

func (s *site) lastOutput() string {
	const most = 3000
	output := s.node.Output()
	return output[max(0, len(output)-most):]
}

// close ends and removes everything. Whatever outlives the node is an error.
func (s *site) close() (err error) {
	if s.node.Running() {
		err = s.node.Stop()
	}
	root := s.node.Cgroup()
	remains := func() bool {
		_, absent := os.Stat(root)
		return absent == nil || rig.ProcessesIn(s.node.Dir) != nil
	}
	if remains() { // Another node adopts what is left, and ends it.
		err = errors.Join(err, errors.New("processes or cgroups outlived the node"), s.node.Start(), s.node.Stop())
	}
	for _, pid := range rig.ProcessesIn(s.node.Dir) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have exited.
	}
	return errors.Join(err, s.remove())
}
