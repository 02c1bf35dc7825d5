package supervisor

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/runner"
)

// side does the slow work for a worker, a job or an exec, on its own goroutine.
type side struct {
	*process
	// adjust turns the server's spec into this launch's.
	adjust func(*runner.Spec, *manifest.Manifest)

	done                 chan struct{} // closed once it is gone, and the rest is set
	interrupted, overran bool          // it was told to stop; it is a job that ran out of time
	exit                 runner.Exit
	err                  error // why it could not be spawned
}

// newSide files a side launch with its instance. The caller holds i.mu.
func (i *instance) newSide(label runner.Label) *side {
	s := &side{process: i.newProcess(label, i.resolved), done: make(chan struct{})}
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
		s.adjust(&spec, s.manifest())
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
	if !s.oversee(s.watch) {
		close(s.done)
		return
	}
	if s.exit = s.running.Exit(); s.exit.OK() {
		s.end("")
	} else {
		s.end("the process " + s.exit.String())
	}
}

// watch returns once the launch has exited or is to stop, and notes which.
func (s *side) watch() {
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
