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

	spawned       bool      // the launch has been given permission to execute
	outdated      bool      // a restart was ordered after the launch began
	afterStop     bool      // an exec that began on a stopped instance
	mustStopSince time.Time // when a task was first found to have to stop; its drain time counts from then
	stopping      bool
	obstacle      string // why a worker's latest page-out failed, if it did
}

func (s AuxLaunch) isTask() bool { return s.Role != RoleWorker }

// followsServer reports whether s is a worker that starts and stops with the server.
func (s AuxLaunch) followsServer() bool { return s.Role == RoleWorker && !s.Always }

// aux returns the auxiliary launch with that id, or nil.
func (s State) aux(id name.ID) *AuxLaunch {
	if at := slices.IndexFunc(s.AuxLaunches, func(aux AuxLaunch) bool { return aux.ID == id }); at >= 0 {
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
	m.chooseTarget()
	aux := AuxLaunch{ID: e.ID, Role: e.Role, Name: e.Name, Version: m.taskVersion(), afterStop: m.Config.StopFor == ByStop && e.Role == RoleExec}
	isSameJob := func(s AuxLaunch) bool { return s.Role == RoleJob && s.Name == e.Name }
	switch {
	case m.isForcedToStop(aux) || !m.rollout().Permits(aux.Version) || m.stoppingForHold() || m.undo.Due:
	case !m.Launch.ready() && (e.Role == RoleJob || m.Facts.FirstRun != nil):
	case m.runsOtherThan(aux.Version) && m.swapTo(aux.Version).Mode == rollout.Hold: // The two versions may not share the data.
	case e.Role == RoleJob && slices.ContainsFunc(m.AuxLaunches, isSameJob): // A job never overlaps itself.
	default:
		m.startAux(aux)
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
	if m.aux(e.ID) == nil {
		return
	}
	aux := *m.aux(e.ID)
	m.AuxLaunches = slices.DeleteFunc(m.AuxLaunches, func(s AuxLaunch) bool { return s.ID == e.ID })
	switch {
	case aux.stopping || aux.Role == RoleExec:
	case aux.Role == RoleMigration:
		m.endMigration(aux, e)
	case m.countsAsVerdict(aux) && e.Failure != "":
		m.failLaunch(rollout.Failure{Launch: aux.ID, Detail: fmt.Sprintf("%s %s: %s", aux.Role, aux.Name, e.Failure)})
	default:
		if m.countsAsVerdict(aux) && m.Plan().WorkersOnly {
			m.settle()
		}
		if aux.Role == RoleWorker {
			m.pauseWorker(aux, e.Failure)
		}
	}
}

// countsAsVerdict reports whether the exit of an auxiliary launch decides a first run.
// A job's exit never fails a release that has a server. A worker's exit fails such a
// release only if there is a good release to fall back on.
func (m *machine) countsAsVerdict(aux AuxLaunch) bool {
	isSettling := m.isFirstRun(m.Launch) && m.Launch.ready()
	belongsToServer := aux.Version == m.Launch.Version && !aux.StartedAt.Before(m.Launch.StartedAt)
	return isSettling && belongsToServer && (m.Plan().WorkersOnly || aux.Role == RoleWorker && m.Facts.Good.Release != 0)
}

func (s State) isFirstRunMigration(aux AuxLaunch) bool {
	return aux.Role == RoleMigration && s.Facts.FirstRun != nil && aux.FirstRunSeq == s.Facts.FirstRun.Seq
}

func (m *machine) endMigration(aux AuxLaunch, e AuxEnded) {
	switch {
	case e.Failure == "":
		m.Facts.Migrated = m.Facts.Migrated.With(aux.Version.Release)
		m.announce(UserEvent{Kind: Migrated, Reason: Reason{Cause: ByDeploy}, Release: aux.Version.Release, Took: m.Now.Sub(aux.StartedAt)})
	case m.isFirstRunMigration(aux):
		m.failBeforeServer(rollout.Failure{Launch: aux.ID, Detail: "its migration failed: " + e.Failure, InfraError: e.InfraError})
	}
}

func (m *machine) startAux(aux AuxLaunch) {
	aux.StartedAt = m.Now
	if aux.Role != RoleMigration {
		m.undo = Undoing{}
	}
	m.AuxLaunches = append(m.AuxLaunches, aux)
	m.do(StartAux{AuxLaunch: aux})
}

func (m *machine) stopAux(aux *AuxLaunch) {
	if !aux.stopping {
		aux.stopping = true
		m.do(StopAux{ID: aux.ID})
	}
}

// blocksHold reports whether an auxiliary launch must be gone before a hold swap may start the target.
func (m *machine) blocksHold(aux AuxLaunch) bool {
	beforeMigration := m.isTryingTarget() && m.Facts.FirstRun.Marks && !m.firstRun.started
	return !m.isFirstRunMigration(aux) && (aux.outdated || aux.Version != m.Target || beforeMigration)
}

func (m *machine) isForcedToStop(aux AuxLaunch) bool {
	return m.Config.StopFor != "" && (m.Config.StopFor != ByStop || !aux.afterStop)
}

// mustStop reports whether an auxiliary launch is no longer allowed to run.
func (m *machine) mustStop(aux AuxLaunch) bool {
	switch {
	case m.isForcedToStop(aux) || m.blocksHold(aux) && m.stoppingForHold():
		return true
	case aux.Role == RoleMigration:
		return !m.isFirstRunMigration(aux)
	case aux.Role == RoleWorker:
		return aux.Version != m.workerVersion(aux.Always) || aux.outdated && !m.Launch.outdated
	}
	return aux.Version != m.Launch.Version && !m.rollout().Permits(aux.Version)
}

// reconcileAux stops the auxiliary launches that may no longer run. A task first gets the drain time to finish,
// and a worker stops when its server does. A migration that exceeds the hold timeout fails its first run.
func (m *machine) reconcileAux() {
	for n := range m.AuxLaunches {
		aux := &m.AuxLaunches[n]
		switch {
		case aux.stopping:
		case m.isFirstRunMigration(*aux) && m.reached(aux.StartedAt.Add(m.planOf(aux.Version).HoldTimeout)):
			m.stopAux(aux)
			limit := human.Duration(m.planOf(aux.Version).HoldTimeout)
			m.failBeforeServer(rollout.Failure{Launch: aux.ID, TimedOut: true, Detail: "its migration ran for longer than deploy.hold_timeout, " + limit})
		case !m.mustStop(*aux):
			aux.mustStopSince = time.Time{}
		case !aux.isTask():
			if !m.Launch.ready() || m.mustEnd() == "" {
				m.stopAux(aux)
			}
		default:
			if aux.mustStopSince.IsZero() {
				aux.mustStopSince = m.Now
			}
			if !aux.spawned || m.reached(aux.mustStopSince.Add(m.DrainTime())) {
				m.stopAux(aux)
			}
		}
	}
}
