package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
)

// workerPause keeps a worker that has exited from starting again at once.
type workerPause struct {
	worker  Worker
	version rollout.Version
	delay   time.Duration
	until   time.Time // zero if the worker finished its work, and so waits for a wake or a swap
}

func (m *machine) pauseWorker(aux AuxLaunch, failure string) {
	next := workerPause{worker: Worker{Name: aux.Name, Always: aux.Always}, version: aux.Version}
	if failure != "" {
		if last, paused := m.pauseOf(next.worker, aux.Version); paused && m.Now.Sub(aux.StartedAt) < backoffMemory {
			next.delay = last.delay
		}
		next.delay = nextDelay(next.delay)
		next.until = m.Now.Add(next.delay)
		m.announce(UserEvent{
			Kind: Crashed, Release: aux.Version.Release,
			Reason: Reason{Cause: ByWorker, Detail: "worker " + aux.Name + ": " + failure},
		})
	}
	m.pauses = append(slices.DeleteFunc(m.pauses, func(p workerPause) bool { return p.worker.Name == aux.Name }), next)
}

func (s State) pauseOf(w Worker, v rollout.Version) (workerPause, bool) {
	if at := slices.IndexFunc(s.pauses, func(p workerPause) bool { return p.worker == w && p.version == v }); at >= 0 {
		return s.pauses[at], true
	}
	return workerPause{}, false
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
	return slices.ContainsFunc(s.AuxLaunches, func(aux AuxLaunch) bool {
		return aux.Role == RoleWorker && aux.Name == w.Name && aux.Version == v && !aux.stopping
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
	m.pauses = slices.DeleteFunc(m.pauses, func(p workerPause) bool { return overtaken || p.version != v })
	if len(m.planOf(v).Workers) == 0 || !m.mayStartWorkers(v) {
		return
	}
	for _, w := range m.planOf(v).Workers {
		p, paused := m.pauseOf(w, v)
		if m.hasWorker(w, v) || !w.Always && m.Launch.Stage != Serving || paused && (p.until.IsZero() || !m.reached(p.until)) {
			continue
		}
		m.startAux(AuxLaunch{ID: m.newID(), Role: RoleWorker, Name: w.Name, Version: v, Always: w.Always})
		if m.isFirstRun(m.Launch) && !paused {
			m.Launch.settleFrom = m.Now
			m.stepAgain()
		}
	}
}

func (m *machine) mayStartWorkers(v rollout.Version) bool {
	switch {
	case m.Config.StopFor != "" || !m.rollout().Permits(v) || m.stoppingForHold() || m.failedServersRemain():
		return false
	case slices.ContainsFunc(m.AuxLaunches, func(s AuxLaunch) bool { return s.Role == RoleWorker && s.stopping }):
		return false
	}
	// With no server ready, workers run only if their version is the target, and no other version is running.
	return m.Launch.ready() || v == m.Target && !m.runsOtherThan(v)
}
