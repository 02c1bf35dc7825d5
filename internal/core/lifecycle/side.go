package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Role is what a launch is for.
type Role string

// The roles.
const (
	RoleServer    Role = "server" // an instance's main process, even if it takes no requests
	RoleWorker    Role = "worker"
	RoleJob       Role = "job"
	RoleExec      Role = "exec"
	RoleMigration Role = "migration"
	RoleBuild     Role = "build"
	RoleCheck     Role = "check"  // one run of a readiness or idle command
	RoleStream    Role = "stream" // reads an instance's databases for replication
)

// AuxLaunch is an auxiliary launch, which runs beside an instance's server. It is
// either a worker or a task. A task is a job, an exec or a migration.
type AuxLaunch struct {
	ID          name.ID
	Role        Role
	Name        string
	Version     rollout.Version
	Always      bool   // a worker that runs while the instance sleeps too
	FirstRunSeq uint64 // the first run that a migration belongs to
	StartedAt   time.Time

	spawned   bool      // the launch has been given permission to execute
	outdated  bool      // a restart was ordered after the launch began
	afterStop bool      // an exec that began on a stopped instance
	doomedAt  time.Time // when a task was first found to have to stop; its drain time counts from then
	stopping  bool
}

func (s AuxLaunch) isTask() bool { return s.Role != RoleWorker }

// followsServer reports whether s is a worker that starts and stops with the server.
func (s AuxLaunch) followsServer() bool { return s.Role == RoleWorker && !s.Always }

// aux returns the auxiliary launch with that id, or nil.
func (s State) side(id name.ID) *AuxLaunch {
	if at := slices.IndexFunc(s.AuxLaunches, func(side AuxLaunch) bool { return side.ID == id }); at >= 0 {
		return &s.AuxLaunches[at]
	}
	return nil
}

// Task asks to run a job or an exec. If the task may run now, the step has a
// [StartAux] effect. Otherwise the task is dropped.
type Task struct {
	ID   name.ID
	Role Role
	Name string
}

func (e Task) apply(m *machine) {
	m.aim()
	side := AuxLaunch{ID: e.ID, Role: e.Role, Name: e.Name, Version: m.taskVersion(), afterStop: m.Config.StopFor == ByStop && e.Role == RoleExec}
	switch {
	case m.isHalted(side) || !m.rollout().Permits(side.Version) || m.clearing() || m.undo.Due:
	case !m.Launch.ready() && (e.Role == RoleJob || m.Facts.FirstRun != nil):
	case slices.ContainsFunc(m.Running(), func(v rollout.Version) bool { return v != side.Version }) && m.swapTo(side.Version).Mode == rollout.Hold:
	case e.Role == RoleJob && slices.ContainsFunc(m.AuxLaunches, func(s AuxLaunch) bool { return s.Role == RoleJob && s.Name == e.Name }):
	default:
		m.startSide(side)
	}
}

// taskVersion returns the version for a new task: the version that serves, or
// else the version that matches the data.
func (m *machine) taskVersion() rollout.Version {
	v := m.Target
	switch marker, good := m.rollout().ActiveMarker(), m.Facts.Good; {
	case m.Launch.ready():
		return m.Launch.Version
	case v.Release == 0:
	case marker != nil:
		v.Release = marker.Release
	case good.Release != 0 && good.Release != v.Release:
		return good
	}
	return v
}

// AuxEnded says that nothing of an auxiliary launch is left running.
type AuxEnded struct {
	ID      name.ID
	Failure string // empty if the launch exited with status 0
	// InfraError has the same meaning as in [rollout.Failure].
	InfraError bool
}

func (e AuxEnded) apply(m *machine) {
	if m.side(e.ID) == nil {
		return
	}
	side := *m.side(e.ID)
	m.AuxLaunches = slices.DeleteFunc(m.AuxLaunches, func(s AuxLaunch) bool { return s.ID == e.ID })
	switch {
	case side.stopping || side.Role == RoleExec:
	case side.Role == RoleMigration:
		m.endMigration(side, e)
	case m.testifies(side) && e.Failure != "":
		m.failLaunch(rollout.Failure{Launch: side.ID, Detail: fmt.Sprintf("%s %s: %s", side.Role, side.Name, e.Failure)})
	default:
		if m.testifies(side) && m.Plan().Serverless {
			m.settle()
		}
		if side.Role == RoleWorker {
			m.pauseWorker(side, e.Failure)
		}
	}
}

// countsAsVerdict reports whether the exit of an auxiliary launch decides a first run.
// A job's exit never fails a release that has a server. A worker's exit fails such a
// release only if there is a good release to fall back on.
func (m *machine) testifies(side AuxLaunch) bool {
	return m.onTrial(m.Launch) && m.Launch.ready() && side.Version == m.Launch.Version && !side.StartedAt.Before(m.Launch.StartedAt) &&
		(m.Plan().Serverless || side.Role == RoleWorker && m.Facts.Good.Release != 0)
}

func (s State) migratesForTrial(side AuxLaunch) bool {
	return side.Role == RoleMigration && s.Facts.FirstRun != nil && side.FirstRunSeq == s.Facts.FirstRun.Seq
}

func (m *machine) endMigration(side AuxLaunch, e AuxEnded) {
	switch {
	case e.Failure == "":
		m.Facts.Migrated = m.Facts.Migrated.With(side.Version.Release)
		m.announce(UserEvent{Kind: Migrated, Reason: Reason{Cause: ByDeploy}, Release: side.Version.Release, Took: m.Now.Sub(side.StartedAt)})
	case m.migratesForTrial(side):
		m.failBeforeServer(rollout.Failure{Launch: side.ID, Detail: "its migration failed: " + e.Failure, InfraError: e.InfraError})
	}
}

func (m *machine) startSide(side AuxLaunch) {
	side.StartedAt = m.Now
	if side.Role != RoleMigration {
		m.undo = Undoing{}
	}
	m.AuxLaunches = append(m.AuxLaunches, side)
	m.do(StartAux{AuxLaunch: side})
}

func (m *machine) stopSide(side *AuxLaunch) {
	if !side.stopping {
		side.stopping = true
		m.do(StopAux{ID: side.ID})
	}
}

// blocksHold reports whether an auxiliary launch must be gone before a hold swap may start the target.
func (m *machine) isOld(side AuxLaunch) bool {
	beforeMigration := m.triesTarget() && m.Facts.FirstRun.Marks && !m.trial.started
	return !m.migratesForTrial(side) && (side.outdated || side.Version != m.Target || beforeMigration)
}

func (m *machine) isHalted(side AuxLaunch) bool {
	return m.Config.StopFor != "" && (m.Config.StopFor != ByStop || !side.afterStop)
}

// mustStop reports whether an auxiliary launch is no longer allowed to run.
func (m *machine) isDoomed(side AuxLaunch) bool {
	switch {
	case m.isHalted(side) || m.isOld(side) && m.clearing():
		return true
	case side.Role == RoleMigration:
		return !m.migratesForTrial(side)
	case side.Role == RoleWorker:
		return side.Version != m.workerVersion(side.Always) || side.outdated && !m.Launch.outdated
	}
	return side.Version != m.Launch.Version && !m.rollout().Permits(side.Version)
}

// reconcileAux stops the auxiliary launches that may no longer run. A task first gets the drain time to finish,
// and a worker stops when its server does. A migration that exceeds the hold timeout fails its first run.
func (m *machine) stopSides() {
	for n := range m.AuxLaunches {
		side := &m.AuxLaunches[n]
		switch {
		case side.stopping:
		case m.migratesForTrial(*side) && m.reached(side.StartedAt.Add(m.planOf(side.Version).HoldTimeout)):
			m.stopSide(side)
			limit := human.Duration(m.planOf(side.Version).HoldTimeout)
			m.failBeforeServer(rollout.Failure{Launch: side.ID, TimedOut: true, Detail: "its migration ran for longer than deploy.hold_timeout, " + limit})
		case !m.isDoomed(*side):
			side.doomedAt = time.Time{}
		case !side.isTask():
			if !m.Launch.ready() || m.mustEnd() == "" {
				m.stopSide(side)
			}
		default:
			if side.doomedAt.IsZero() {
				side.doomedAt = m.Now
			}
			if !side.spawned || m.reached(side.doomedAt.Add(m.DrainTime())) {
				m.stopSide(side)
			}
		}
	}
}
