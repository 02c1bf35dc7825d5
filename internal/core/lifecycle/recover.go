package lifecycle

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Recovered is the first event after the node has restarted, for an instance
// that was not at rest. It has the launches that were found, newest first.
type Recovered struct {
	Config       Config
	Servers      []Launch
	AuxLaunches  []AuxLaunch
	HandoffState *HandoffState // nil unless the node before handed over
}

func (e Recovered) apply(m *machine) {
	m.configure(e.Config)
	m.Target = m.rollout().Choose()
	for _, side := range e.AuxLaunches {
		side.spawned = true
		m.AuxLaunches = append(m.AuxLaunches, side)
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
		m.buryUnseen()
	case m.Facts.Awake: // The node died in the middle of a swap.
		m.demand = Reason{Cause: ByRestart}
	}
	how := "the node restarted"
	if e.HandoffState != nil {
		m.inherit(*e.HandoffState)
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
		m.announce(UserEvent{Kind: TakenOver, Reason: Reason{Cause: ByRestart, Detail: how}})
		m.windowFrom = m.Now
	}
	if m.Facts.FirstRun != nil {
		m.recoverTrial(wasCurrent != 0 && m.Launch.ID == wasCurrent, e.HandoffState != nil && e.HandoffState.Between)
	}
	switch {
	case !m.Launch.ready():
	case m.Facts.Ending != "":
		// The signal may have been sent, so there is no way back. But the app
		// has run unwatched since its proof, which no longer counts.
		m.Facts.Proving = false
		m.stop(m.Facts.Ending)
	default:
		m.resume(nil)
	}
}

// adopt gives a server the place that the facts have for it.
func (m *machine) adopt(l Launch) {
	l.spawned = true
	switch {
	case l.ID == m.Facts.Launch:
		l.Stage = Serving
		l.ReadyAt = m.Now
		l.settleFrom = m.Now
		m.Launch = l
	case l.ID == m.Facts.Standby:
		l.Stage = Standby
		l.ReadyAt = m.Now
		l.closedAt = m.Now
		m.Former = append(m.Former, l)
	case slices.Contains(m.Facts.Leaving[:], l.ID) && m.planOf(l.Version).CountsRuns && l.Version.Release <= m.Facts.Good.Release:
		m.stopAfterRuns(l)
	case m.Next.Stage != Absent || slices.Contains(m.Facts.Leaving[:], l.ID):
		m.discard(l, ByDeploy)
	default: // Its start landed, and is not repeated.
		l.Stage = Starting
		m.Next = l
		m.do(Probe{Launch: l.ID, FirstRun: l.Version != m.Facts.Good})
	}
}

// recoverTrial judges the attempt that an earlier node left open. oldRemains
// says that the server which had the gate when it was written is still there,
// and between is [HandoffState.Between].
func (m *machine) recoverTrial(oldRemains, between bool) {
	l := m.trialServer()
	m.trial.durable = true
	switch {
	case l != nil && l.up() || slices.ContainsFunc(m.AuxLaunches, m.migratesForTrial):
		m.trial.started = l != nil
		m.rollout().PresumeExecuted()
		if l == nil {
			m.demand = Reason{Cause: ByDeploy}
		}
	case between: // It goes on from there.
	case oldRemains && m.Facts.Swap.Mode == rollout.Hold:
		// So nothing new has executed. The intent stood in for a record of the stop.
		m.cancelTrial()
		m.endOldServer()
	case m.Facts.FirstRun.Preparing: // Nothing of it has executed, so it can simply begin again.
		m.cancelTrial()
	default:
		m.rollout().PresumeExecuted()
		m.failBeforeServer(rollout.Failure{
			Launch: m.Facts.FirstRun.Launch,
			Detail: "the node died during its first run, and found nothing of it running afterwards",
		})
	}
}

// endOldServer ends the server that a hold was replacing. It may have been signalled, so it never serves again.
func (m *machine) endOldServer() {
	old := m.Launch
	if m.Facts.Ending != "" || !m.planOf(old.Version).CountsRuns { // An end is recorded only after the wait for runs.
		m.Facts.Ending = ByDeploy
		return
	}
	m.Launch.ending = ByDeploy
	m.bury()
	m.stopAfterRuns(old)
}

// stopAfterRuns makes l a former server, which gets no request and is signalled once its runs have ended or
// its drain time has. That is safe even if it has had a signal already: it is only asked, and a hold waits until it is gone.
func (m *machine) stopAfterRuns(l Launch) {
	m.do(CancelProof{Launch: l.ID}) // The node before may have asked, and an app gives out one drain at a time.
	l.closedAt = m.Now
	m.Former = append(m.Former, m.dismissed(l, ByDeploy))
}

// buryUnseen records the end of a launch that went while no node was watching.
func (m *machine) buryUnseen() {
	m.Launch = Launch{ID: m.Facts.Launch, Version: m.Facts.Serving, ending: m.Facts.Ending}
	if m.Facts.Ending == "" && m.Facts.FirstRun != nil {
		m.Launch.ending = ByDeploy // The attempt's outcome will tell the rest.
	} else if m.Facts.Ending == "" {
		m.announce(UserEvent{Kind: Crashed, Reason: Reason{Cause: ByFailure, Detail: "it ended while the node was down"}})
		m.Facts.Awake = false
	}
	m.bury()
}
