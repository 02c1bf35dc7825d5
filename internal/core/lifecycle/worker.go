package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
)

// workerPause keeps a worker that has exited from starting again at once.
type pause struct {
	worker  Worker
	version rollout.Version
	delay   time.Duration
	until   time.Time // zero if the worker finished its work, and so waits for a wake or a swap
}

func (m *machine) pauseWorker(side AuxLaunch, failure string) {
	next := pause{worker: Worker{Name: side.Name, Always: side.Always}, version: side.Version}
	if failure != "" {
		if last, paused := m.pauseOf(next.worker, side.Version); paused && m.Now.Sub(side.StartedAt) < backoffMemory {
			next.delay = last.delay
		}
		next.delay = nextDelay(next.delay)
		next.until = m.Now.Add(next.delay)
		m.announce(UserEvent{
			Kind: Crashed, Release: side.Version.Release,
			Reason: Reason{Cause: ByWorker, Detail: "worker " + side.Name + ": " + failure},
		})
	}
	m.pauses = append(slices.DeleteFunc(m.pauses, func(p pause) bool { return p.worker.Name == side.Name }), next)
}

func (s State) pauseOf(w Worker, v rollout.Version) (pause, bool) {
	if at := slices.IndexFunc(s.pauses, func(p pause) bool { return p.worker == w && p.version == v }); at >= 0 {
		return s.pauses[at], true
	}
	return pause{}, false
}

// workerVersion returns the version that a worker should run now, or zero if it should not run. Workers
// follow the server that has the gate, so workers of two versions never run together.
func (m *machine) workerVersion(always bool) rollout.Version {
	switch {
	case m.Launch.ready():
		return m.Launch.Version
	case always && m.rollout().Permits(m.Facts.Good):
		return m.Facts.Good
	}
	return rollout.Version{}
}

func (s State) hasWorker(w Worker, v rollout.Version) bool {
	return slices.ContainsFunc(s.AuxLaunches, func(side AuxLaunch) bool {
		return side.Role == RoleWorker && side.Name == w.Name && side.Version == v && !side.stopping
	})
}

// workersOwed reports whether a worker of the current launch has yet to have its first start.
func (m *machine) workersOwed() bool {
	v := m.Launch.Version
	return m.rollout().Permits(v) && slices.ContainsFunc(m.Plan().Workers, func(w Worker) bool {
		_, paused := m.pauseOf(w, v)
		return !paused && !m.hasWorker(w, v)
	})
}

// startWorkers starts each worker that should be running and is not.
func (m *machine) startWorkers() {
	v := m.workerVersion(true)
	overtaken := m.Config.StopFor != "" || !m.Launch.ready() && v != m.Target
	m.pauses = slices.DeleteFunc(m.pauses, func(p pause) bool { return overtaken || p.version != v })
	if len(m.planOf(v).Workers) == 0 || !m.mayStartWorkers(v) {
		return
	}
	for _, w := range m.planOf(v).Workers {
		p, paused := m.pauseOf(w, v)
		if m.hasWorker(w, v) || !w.Always && m.Launch.Stage != Serving || paused && (p.until.IsZero() || !m.reached(p.until)) {
			continue
		}
		m.startSide(AuxLaunch{ID: m.newID(), Role: RoleWorker, Name: w.Name, Version: v, Always: w.Always})
		if m.onTrial(m.Launch) && !paused {
			m.Launch.settleFrom = m.Now
			m.again()
		}
	}
}

func (m *machine) mayStartWorkers(v rollout.Version) bool {
	switch {
	case m.Config.StopFor != "" || !m.rollout().Permits(v) || m.clearing() || m.failedServersRemain():
		return false
	case slices.ContainsFunc(m.AuxLaunches, func(s AuxLaunch) bool { return s.Role == RoleWorker && s.stopping }):
		return false
	}
	// With no server ready, workers run only if their version is the target, and no other version is running.
	return m.Launch.ready() || v == m.Target && !slices.ContainsFunc(m.Running(), func(running rollout.Version) bool { return running != v })
}
