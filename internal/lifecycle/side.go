package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/name"
)

// Role is what a launch is for.
type Role string

// The roles.
const (
	RoleServer Role = "server" // an instance's main process, even if it takes no requests
	RoleWorker Role = "worker"
	RoleJob    Role = "job"
	RoleExec   Role = "exec"
	RoleBuild  Role = "build"
	RoleCheck  Role = "check" // one run of a readiness or idle command
)

// Side is a launch beside an instance's server: a worker, or a task, which is a
// job or an exec. It shares the data directory, so it never overlaps a launch
// of another version.
type Side struct {
	ID        name.ID
	Role      Role
	Name      string
	Version   Version
	Always    bool // a worker that runs while the instance sleeps too
	StartedAt time.Time

	outdated  bool      // a restart was ordered after it began
	afterStop bool      // an exec that began on a stopped instance
	doomedAt  time.Time // since when a task has had to end
	stopping  bool
}

func (s Side) isTask() bool { return s.Role != RoleWorker }

// followsServer reports whether it starts and stops with the server.
func (s Side) followsServer() bool { return s.Role == RoleWorker && !s.Always }

// Worker is a worker that the installed release declares.
type Worker struct {
	Name   string
	Always bool
}

// pause keeps a worker that has ended from starting again.
type pause struct {
	worker Worker
	delay  time.Duration
	until  time.Time // zero if it finished its work, and so waits for a wake or a swap
}

// Task asks for a job or an exec. If it may run now, the outcome is [StartSide].
type Task struct {
	ID   name.ID
	Role Role
	Name string
}

func (e Task) apply(m *machine) {
	afterStop := m.Config.Halt == ByStop && e.Role == RoleExec
	overlaps := e.Role == RoleJob && slices.ContainsFunc(m.Sides, func(s Side) bool { return s.Role == RoleJob && s.Name == e.Name })
	if (m.Config.Halt == "" || afterStop) && !overlaps && !m.oldLaunchesRemain() {
		m.startSide(Side{ID: e.ID, Role: e.Role, Name: e.Name, afterStop: afterStop})
	}
}

// SideEnded says that nothing of a side launch is left running.
type SideEnded struct {
	ID      name.ID
	Failure string // empty if it exited with status 0
}

func (e SideEnded) apply(m *machine) {
	at := slices.IndexFunc(m.Sides, func(s Side) bool { return s.ID == e.ID })
	if at < 0 {
		return
	}
	side := m.Sides[at]
	m.Sides = slices.Delete(m.Sides, at, at+1)
	if side.isTask() || side.stopping {
		return
	}
	next := pause{worker: Worker{Name: side.Name, Always: side.Always}}
	if e.Failure != "" {
		if last, paused := m.pauseOf(side.Name); paused && m.Now.Sub(side.StartedAt) < backoffMemory {
			next.delay = last.delay
		}
		next.delay = nextDelay(next.delay)
		next.until = m.Now.Add(next.delay)
		m.news = append(m.news, News{
			Kind: Crashed, Release: side.Version.Release,
			Reason: Reason{Cause: ByWorker, Detail: "worker " + side.Name + ": " + e.Failure},
		})
	}
	m.pauses = append(slices.DeleteFunc(m.pauses, func(p pause) bool { return p.worker.Name == side.Name }), next)
}

func (m *machine) pauseOf(worker string) (pause, bool) {
	if at := slices.IndexFunc(m.pauses, func(p pause) bool { return p.worker.Name == worker }); at >= 0 {
		return m.pauses[at], true
	}
	return pause{}, false
}

func (m *machine) startSide(side Side) {
	side.Version, side.StartedAt = m.Config.Version, m.Now
	m.Sides = append(m.Sides, side)
	m.do(StartSide{Side: side})
}

func (m *machine) isOld(side Side) bool { return side.outdated || side.Version != m.Config.Version }

func (m *machine) isHalted(side Side) bool {
	return m.Config.Halt != "" && (m.Config.Halt != ByStop || !side.afterStop)
}

// oldLaunchesRemain reports whether a swap has yet to clear the data directory.
func (m *machine) oldLaunchesRemain() bool {
	l := m.Launch
	return l.Stage != Absent && (l.Version != m.Config.Version || m.orders.restart == l.ID) || slices.ContainsFunc(m.Sides, m.isOld)
}

// stopSides stops the side launches that may not go on. A task first gets the
// drain time to finish, and a worker goes when the server does.
func (m *machine) stopSides() {
	serverUp := m.Launch.Stage != Absent && m.Launch.Stage != Stopping
	for n := range m.Sides {
		side := &m.Sides[n]
		doomed := m.isOld(*side) || m.isHalted(*side)
		var due bool
		switch {
		case side.stopping:
		case !side.isTask():
			due = !serverUp && (doomed || !side.Always) || doomed && m.mustEnd() == ""
		case !doomed:
			side.doomedAt = time.Time{}
		default:
			if side.doomedAt.IsZero() {
				side.doomedAt = m.Now
			}
			due = m.reached(side.doomedAt.Add(m.Config.Drain))
		}
		if due {
			side.stopping = true
			m.do(StopSide{ID: side.ID})
		}
	}
}

// startWorkers starts the next worker that should run and does not.
func (m *machine) startWorkers() {
	if m.Config.Halt != "" {
		m.pauses = nil
		return
	}
	if m.oldLaunchesRemain() {
		return
	}
	for _, w := range m.Config.Workers {
		running := slices.ContainsFunc(m.Sides, func(s Side) bool { return s.Role == RoleWorker && s.Name == w.Name })
		if running || !w.Always && m.Launch.Stage != Serving {
			continue
		}
		if p, paused := m.pauseOf(w.Name); paused && (p.until.IsZero() || !m.reached(p.until)) {
			continue
		}
		if m.Launch.ID != m.FreshID {
			m.startSide(Side{ID: m.FreshID, Role: RoleWorker, Name: w.Name, Always: w.Always})
		}
		m.LookAt = m.Now // A step has one fresh id.
		return
	}
}
