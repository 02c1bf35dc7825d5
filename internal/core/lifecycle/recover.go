package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Recovered is the first event after the node has restarted, for an instance that was not
// at rest. It lists the launches that were found running, newest first.
type Recovered struct {
	Config       Config
	Servers      []Launch
	AuxLaunches  []AuxLaunch
	HandoffState *HandoffState // nil unless the previous process handed over
	// Needed says that a launch which was found running needs this instance. That launch
	// counts among Config.Dependents only once the node has finished starting.
	Needed bool
	// Hibernating lists the launches that were found hibernating. The others have been thawed.
	Hibernating []name.ID
}

// startUpGrace is how long a recovered dependency stays awake for a dependent that has yet to claim it again.
const startUpGrace = time.Minute

func (e Recovered) apply(m *machine) {
	m.configure(e.Config)
	m.Target = m.rollout().Choose()
	if e.Needed && !m.Plan().IsService { // A service gets an idle window below, and then its project keeps it.
		m.neededUntil = m.Now.Add(startUpGrace)
	}
	for _, aux := range e.AuxLaunches {
		aux.spawned = true
		m.AuxLaunches = append(m.AuxLaunches, aux)
	}
	wasCurrent := m.Facts.Launch
	for _, l := range e.Servers {
		m.adopt(l)
	}
	if m.Launch.Stage == Absent && m.standby() != nil {
		m.Launch, m.Facts.Ending = m.takeStandby(), ""
		m.Facts.Launch = m.Launch.ID
	}
	switch {
	case m.Launch.Stage != Absent:
	case wasCurrent != 0:
		m.finishUnseenStop()
	case m.Facts.Awake: // The node died between the two launches of a swap.
		m.demand = Reason{Cause: ByRestart}
	}
	how := "the node restarted"
	if e.HandoffState != nil {
		m.applyHandoff(*e.HandoffState)
	}
	if e.HandoffState != nil && !e.HandoffState.Restart {
		how = "the node was upgraded"
	}
	if m.Launch.Stage == Absent && m.Next.Stage != Absent {
		m.Launch = m.Next
		m.Next = Launch{}
		m.demand = Reason{}
	}
	if m.Launch.Stage != Absent {
		m.announce(UserEvent{Kind: Adopted, Reason: Reason{Cause: ByRestart, Detail: how}})
		m.windowFrom = m.Now
	}
	if m.Facts.FirstRun != nil {
		m.recoverFirstRun(wasCurrent != 0 && m.Launch.ID == wasCurrent, e.HandoffState != nil && e.HandoffState.Between)
	}
	switch {
	case !m.Launch.ready():
	case m.Facts.Ending != "":
		// The signal may have been sent, so the stop must go ahead. The app has run
		// unobserved since its proof, so the proof no longer counts.
		m.Facts.Proving = false
		m.stop(m.Facts.Ending)
	default:
		m.resume(nil)
	}
	m.recoverHibernation(e.Hibernating)
}

// recoverHibernation lets the current server and its workers go on hibernating, if
// all of them were. It thaws every other hibernator.
func (m *machine) recoverHibernation(hibernating []name.ID) {
	isAwake := func(id name.ID) bool { return !slices.Contains(hibernating, id) }
	thawed := hibernating
	if together := m.serverAndWorkers(); m.Launch.Stage == Serving && !slices.ContainsFunc(together, isAwake) {
		m.Launch.Stage = Napping
		m.Launch.nap.hibernation = Hibernation{IsWanted: true, IsPagedOut: true}
		m.announce(UserEvent{Kind: Hibernated, Reason: Reason{Cause: ByRestart}})
		thawed = slices.DeleteFunc(slices.Clone(hibernating), func(id name.ID) bool { return slices.Contains(together, id) })
	}
	if len(thawed) > 0 {
		m.effects = slices.Insert(m.effects, 0, Effect(SetRest{Launches: thawed, Rest: Running}))
	}
}

// adopt gives a running server the role that the facts record for it: current, standby, leaving or starting.
func (m *machine) adopt(l Launch) {
	l.spawned = true
	wasLeaving := slices.Contains(m.Facts.Leaving[:], l.ID)
	switch {
	case l.ID == m.Facts.Launch:
		l.Stage = Serving
		l.ReadyAt = m.Now
		l.settleFrom = m.Now
		m.Launch = l
	case l.ID == m.Facts.Standby:
		l.Stage = Standby
		l.ReadyAt = m.Now
		l.stop.closedAt = m.Now
		m.Former = append(m.Former, l)
	case wasLeaving && m.planOf(l.Version).CountsRuns && l.Version.Release <= m.Facts.Good.Release:
		m.stopAfterRuns(l)
	case m.Next.Stage != Absent || wasLeaving:
		m.discard(l, ByDeploy)
	default: // The server was spawned before the node died, so it is probed and not started again.
		l.Stage = Starting
		m.Next = l
		m.do(Probe{Launch: l.ID, FirstRun: l.Version != m.Facts.Good})
	}
}

// recoverFirstRun continues, cancels or fails the first run that the previous process left open. oldRemains
// says that the server which had the gate is still running, and between is [HandoffState.Between].
func (m *machine) recoverFirstRun(oldRemains, between bool) {
	l := m.firstRunServer()
	m.firstRun.durable = true
	switch {
	case l != nil && l.up() || slices.ContainsFunc(m.AuxLaunches, m.isFirstRunMigration):
		m.firstRun.started = l != nil
		m.rollout().PresumeExecuted()
		if l == nil {
			m.demand = Reason{Cause: ByDeploy}
		}
	case between: // The first run continues with its next step.
	case oldRemains && m.Facts.Swap.Mode == rollout.Hold:
		// A hold stops the old server first, so the new release has not executed. The old server may
		// have been signalled, because a hold writes no separate record of that stop.
		m.cancelFirstRun()
		m.endOldServer()
	case m.Facts.FirstRun.Preparing: // Nothing has executed, so the first run can begin again.
		m.cancelFirstRun()
	default:
		m.rollout().PresumeExecuted()
		m.failBeforeServer(rollout.Failure{
			Launch: m.Facts.FirstRun.Launch,
			Detail: "the node died during its first run, and found nothing of it running afterwards",
		})
	}
}

// endOldServer stops the server that a hold was replacing. That server may have
// been signalled, so it never serves again.
func (m *machine) endOldServer() {
	old := m.Launch
	if m.Facts.Ending != "" || !m.planOf(old.Version).CountsRuns { // Ending is recorded only after the wait for runs.
		m.Facts.Ending = ByDeploy
		return
	}
	m.Launch.stop.cause = ByDeploy
	m.finishStop()
	m.stopAfterRuns(old)
}

// stopAfterRuns makes l a former server, which gets no requests and is signalled once its runs
// have ended or its drain time is over. This is safe even if l has already been signalled: l
// is only asked about its runs, and a hold waits until l is gone.
func (m *machine) stopAfterRuns(l Launch) {
	m.do(CancelProof{Launch: l.ID}) // The previous process may have begun a drain, and an app allows one drain at a time.
	l.stop.closedAt = m.Now
	m.Former = append(m.Former, m.retired(l, ByDeploy))
}

// finishUnseenStop records the end of a launch that exited while no node was running.
func (m *machine) finishUnseenStop() {
	m.Launch = Launch{ID: m.Facts.Launch, Version: m.Facts.Serving, stop: stopProgress{cause: m.Facts.Ending}}
	switch {
	case m.Facts.Ending != "":
	case m.Facts.FirstRun != nil:
		m.Launch.stop.cause = ByDeploy // The first run's outcome will be reported instead.
	case m.Facts.Completed.Release != 0 && m.Facts.Serving == m.Facts.Completed:
		m.Facts.Awake = false // The service had done its work, and so had no process to lose.
	default:
		m.announce(UserEvent{Kind: Crashed, Reason: Reason{Cause: ByFailure, Detail: "it ended while the node was down"}})
		m.Facts.Awake = false
	}
	m.finishStop()
}
