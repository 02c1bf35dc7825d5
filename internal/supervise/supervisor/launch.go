package supervisor

import (
	"errors"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

var errNotPermitted = errors.New("its release may no longer run")

// specFor returns the spec of a launch. The caller holds i.mu.
func (i *instance) specFor(label runner.Label) LaunchSpec {
	label.Instance, label.InstanceID = i.name, i.id
	r, exists := i.sup.cfg.Catalog.As(i.resolved, label.Version)
	return LaunchSpec{
		Label: label, Resolved: r, Report: i.send, Replicas: i.state.Facts.Replicas,
		Manifest:     func() *manifest.Manifest { return i.sup.cfg.Catalog.Reconfigured(r).Manifest },
		Reconfigured: &i.reconfigured,
		Restart:      func() { i.send(lifecycle.Outdated{ID: label.ID}) },
		Steady:       func() bool { return i.observe().State.Steady(label.ID) },
		Warn:         func(text string) { i.app.warn(r, text) },
		Permit: func() error {
			if !exists || !i.permits(label.ID) {
				return errNotPermitted
			}
			return nil
		},
	}
}

// permits asks the lifecycle whether a launch may still spawn, given the
// catalog and the rollout state as they are now.
func (i *instance) permits(id name.ID) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.step(lifecycle.Configured{Config: i.readConfig()})
	i.step(lifecycle.Spawning{ID: id})
	return i.state.Wants(id)
}

// The methods below need i.mu held.

func (i *instance) start(spec LaunchSpec) *launchEntry {
	if attempt, owed := i.state.OwesSnapshot(spec.Label.ID); owed {
		spec.SnapshotFor = attempt
	}
	t := new(launchEntry)
	if i.state.MustPrepare(spec.Label.ID) {
		t.recorded = make(chan struct{})
		spec.Recorded = t.recorded
	}
	t.spec = spec
	if spec.Label.Role == lifecycle.RoleServer {
		t.server = i.sup.cfg.Launcher.StartServer(spec)
		t.Launch = t.server
	} else {
		t.aux = i.sup.cfg.Launcher.StartAux(spec)
		t.Launch = t.aux
	}
	i.launches[spec.Label.ID] = t
	return t
}

// unblockPrepared lets a launch spawn once it no longer has to wait for the journal.
func (i *instance) unblockPrepared() {
	for id, t := range i.launches {
		if t.recorded != nil && !i.state.MustPrepare(id) {
			close(t.recorded)
			t.recorded = nil
		}
	}
}

func (i *instance) startServer(e lifecycle.Start) {
	l := e.Launch
	spec := i.specFor(runner.Label{ID: l.ID, Role: lifecycle.RoleServer, Version: l.Version, Why: l.Why, StartedAt: l.StartedAt})
	spec.FirstProbe = &lifecycle.Probe{Launch: l.ID, FirstRun: e.FirstRun}
	spec.IsCompleted = l.Version == i.state.Facts.Completed
	var awaited chan struct{}
	if !l.Why.Cause.IsSwap() {
		awaited = make(chan struct{})
	}
	spec.Awaited = awaited
	i.start(spec).awaited = awaited
}

// markAwaited tells a server launch that someone now waits for it, which puts
// it ahead in the node's queue of starts.
func (i *instance) markAwaited(in lifecycle.Input) {
	if t := i.launches[i.state.Launch.ID]; t != nil && t.awaited != nil && i.state.IsAwaited(in) {
		close(t.awaited)
		t.awaited = nil
	}
}

func (i *instance) startAux(s lifecycle.AuxLaunch) {
	spec := i.specFor(runner.Label{
		ID: s.ID, Role: s.Role, Name: s.Name, Version: s.Version, Always: s.Always, FirstRunSeq: s.FirstRunSeq, StartedAt: s.StartedAt,
	})
	if asked := i.asked; asked != nil && asked.Label.ID == s.ID {
		spec.Label.Occurrence = asked.Label.Occurrence
		spec.Args = asked.Args
		spec.Stdio = asked.Stdio
		spec.Terminal = asked.Terminal
	}
	i.start(spec)
}
