package supervisor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/runner"
)

// side does the slow work for a worker, a job or an exec, on its own goroutine.
type side struct {
	instance *instance
	label    runner.Label
	resolved catalog.Resolved
	// adjust turns the server's spec into this launch's.
	adjust func(*runner.Spec, *manifest.Manifest)
	process

	done                 chan struct{} // closed once it is gone, and the rest is set
	interrupted, overran bool          // it was told to stop; it is a job that ran out of time
	exit                 runner.Exit
	err                  error // why it could not be spawned
}

// newSide files a side launch with its instance. The caller holds i.mu.
func (i *instance) newSide(label runner.Label) *side {
	label.Instance, label.InstanceID = i.name, i.id
	s := &side{instance: i, label: label, resolved: i.resolved, process: newProcess(), done: make(chan struct{})}
	if i.sides == nil {
		i.sides = make(map[name.ID]*side)
	}
	i.sides[label.ID] = s
	return s
}

// startSide carries out a [lifecycle.StartSide]. A task has been filed by
// whoever asked for it. The caller holds i.mu.
func (i *instance) startSide(core lifecycle.Side) {
	s := i.sides[core.ID]
	if s == nil {
		s = i.newSide(runner.Label{ID: core.ID, Role: core.Role, Name: core.Name, Always: core.Always})
		s.adjust = func(spec *runner.Spec, m *manifest.Manifest) {
			at := slices.IndexFunc(m.Workers, func(w manifest.Worker) bool { return w.Name == core.Name })
			spec.Command = m.Workers[at].Command
		}
	}
	s.label.Version, s.label.StartedAt = core.Version, core.StartedAt
	s.output = i.sup.outputOf(s.label)
	i.sup.launches.Go(s.spawnAndRun)
}

func (s *side) spawnAndRun() {
	cfg := s.instance.sup.cfg
	spec, err := cfg.Workspace.Server(s.wanted, s.resolved)
	var running runner.Launch
	if err == nil {
		spec.Label, spec.Listen, spec.Port = s.label, "", 0
		s.adjust(&spec, s.resolved.Release.Manifest)
		running, err = cfg.Runner.Start(s.wanted, spec)
	}
	if s.err = err; err != nil {
		s.end(err.Error())
		return
	}
	s.attach(running)
	s.run()
}

func (s *side) run() {
	var tail sync.WaitGroup
	gone := make(chan struct{})
	tail.Go(func() { runner.Tail(context.Background(), s.running, gone, s.output.fromApp) })
	var limit <-chan time.Time
	if s.label.Role == lifecycle.RoleJob {
		limit = time.After(time.Until(s.label.StartedAt.Add(maxTick)))
	}
	select {
	case <-s.running.Exited():
	case <-s.wanted.Done():
	case <-limit:
	}
	select {
	case <-s.running.Exited():
	default:
		s.interrupted, s.overran = s.wanted.Err() != nil, s.wanted.Err() == nil
	}
	sup := s.instance.sup
	stopped := sup.stopProcesses(s.running, s.resolved.Release.Manifest.Stop)
	close(gone)
	tail.Wait()
	if !stopped {
		close(s.done)
		return
	}
	sup.discard(s.running, s.output)
	if s.exit = s.running.Exit(); s.exit.OK() {
		s.end("")
	} else {
		s.end("the process " + s.exit.String())
	}
}

func (s *side) end(failure string) {
	if failure != "" && s.wanted.Err() == nil && s.label.Role != lifecycle.RoleExec {
		s.output.fromNode(string(s.label.Role) + " " + s.label.Name + ": " + failure)
	}
	i := s.instance
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.sides, s.label.ID)
	i.step(lifecycle.SideEnded{ID: s.label.ID, Failure: failure})
	close(s.done)
}
