package launcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// collectGrace is the grace period of an unwanted launch. It is short because
// the node serves no requests until such launches are gone.
const collectGrace = 2 * time.Second

// Recover implements [supervisor.Launcher].
func (l *Launcher) Recover(ctx context.Context) (all []supervisor.Found, _ error) {
	launches, err := l.cfg.Runner.Recover(ctx)
	sets := make(map[name.ID]*found)
	for _, running := range launches {
		f := sets[running.Label().Set]
		if f == nil {
			f = &found{launcher: l}
			all = append(all, f)
		}
		f.members = append(f.members, running)
		if running.Label().Set != 0 {
			sets[running.Label().Set] = f
		}
	}
	return all, err
}

// found is a launch that an earlier node process started, or all the replicas of one set.
type found struct {
	launcher *Launcher
	members  []runner.Launch
}

func (f *found) Label() runner.Label {
	label := f.members[0].Label()
	label.ID, label.Set = cmp.Or(label.Set, label.ID), 0
	return label
}

func isGone(l runner.Launch) bool {
	gone, _ := l.Gone() // If the runner cannot tell, the launch counts as running.
	return gone
}

func (f *found) Gone() bool {
	return !slices.ContainsFunc(f.members, func(l runner.Launch) bool { return !isGone(l) })
}

// IsHibernating is true of a set only if it is true of every replica. AdoptServer thaws the others.
func (f *found) IsHibernating() bool {
	return !slices.ContainsFunc(f.members, func(l runner.Launch) bool { return !isHibernating(l) })
}

func (f *found) AdoptAux(spec supervisor.LaunchSpec) supervisor.Auxiliary {
	a := &auxiliary{launch: f.launcher.newLaunch(spec)}
	a.adopt(f.members[0], a)
	return a
}

func (f *found) AdoptServer(spec supervisor.LaunchSpec) supervisor.Server {
	if f.members[0].Label().Set == 0 {
		s := f.launcher.newServer(spec)
		s.adopt(f.members[0], s)
		return s
	}
	s := f.launcher.newReplicaSet(spec)
	s.mu.Lock()
	defer s.mu.Unlock()
	hibernates := f.IsHibernating()
	for _, running := range f.members {
		r := s.add(running.Label().ID, false)
		if hibernates { // The replica was ready when it was frozen, and cannot answer a check now.
			r.state, r.FirstProbe = routed, nil
		}
		if before := f.launcher.cfg.Predecessor; before != nil && before.Stopping(r.Label.ID) {
			r.state = leaving
			r.Stop()
		}
		r.adopt(running, r.server)
		if !hibernates && isHibernating(running) {
			r.SetRest(lifecycle.Running)
		}
	}
	s.route()
	f.launcher.work.Go(func() { s.run(spec.Replicas) })
	return s
}

func (f *found) Collect(ctx context.Context, instanceExists bool) (err error) {
	for _, running := range f.members {
		if failure := running.Stop(ctx, "TERM", collectGrace); failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		var out *output
		if instanceExists {
			out = f.launcher.outputOf(running.Label())
		}
		f.launcher.discard(running, out)
	}
	return err
}
