package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// sleepOrderGrace is how long a visitor waits for an ordered sleep before the visitor cancels it. With no
// grace, the order could never succeed under steady traffic. A visitor cancels an automatic sleep at once.
const sleepOrderGrace = 250 * time.Millisecond

// reconcileServing decides whether a ready server should begin to stop or to nap.
// must is why the server has to stop, or empty if it need not.
func (m *machine) reconcileServing(must Cause) {
	if must == "" && m.Launch.Stage == Serving {
		m.answerAwake(nil)
		m.watchSettling()
	}
	if why := m.swapCause(m.Launch); why != "" {
		m.answerSleep(supersededBy(why))
	}
	switch {
	case must.isForcedStop():
		m.drain(must)
	case must != "":
		// In a hold, the old server goes on serving while tasks and former servers use up
		// their drain time. That keeps the time for which requests wait short.
		if m.reached(m.writes.retryAt) && len(m.Former) == 0 && !slices.ContainsFunc(m.AuxLaunches, AuxLaunch.isTask) {
			m.drain(must)
		}
	case m.Launch.Stage != Serving:
	case m.orders.sleep == m.Launch.ID && m.settled() && len(m.Former) == 0:
		m.drain(ByCommand)
	case m.gate.openTo != m.Launch.ID:
		m.stepAgain() // Idleness can be judged only while the gate is open.
	default:
		m.closeGateWhenIdle()
	}
}

// closeGateWhenIdle closes the gate once it is time to sleep or to nap, whichever
// comes first. The outcome is [Idled], unless a request arrives first.
func (m *machine) closeGateWhenIdle() {
	m.followWork()
	m.watchServices()
	m.watchDrainBackoff()
	sleepAt, sleeps := m.SleepsAt(m.Input)
	napAt, naps := m.NapsAt(m.Input)
	napsFirst := naps && napAt.Before(sleepAt) && m.Now.Before(sleepAt)
	switch {
	case sleeps && !napsFirst:
		if m.isQuietAt(sleepAt) {
			m.do(CloseGateIfIdle{LastVisit: m.Traffic.LastVisit, Then: Idled{Sleep: m.sleepCause()}})
		}
	case naps && m.isQuietAt(napAt):
		m.do(CloseGateIfIdle{LastVisit: m.Traffic.LastVisit, Then: Idled{LastVisit: m.Traffic.LastVisit}})
	}
}

func (s State) settlesAt() time.Time { return s.Launch.settleFrom.Add(s.Plan().Settle) }

// drain begins a stop, which closes the gate. This step's traffic was observed while the gate
// was still open, so the requests in flight are counted at the next step.
func (m *machine) drain(why Cause) {
	m.Launch.Stage, m.Launch.stop.closedAt = Draining, m.Now
	m.endFor(why)
}

// endFor sets why the current server is stopping. A later cause supersedes an earlier one.
func (m *machine) endFor(why Cause) {
	l := &m.Launch
	if why == l.stop.cause {
		return
	}
	l.stop.cause = why
	if m.Facts.Ending != "" {
		m.Facts.Ending = why
	}
	if why.IsSwap() || why.isForcedStop() {
		m.endStreams(l)
	}
	if why.IsSwap() {
		if m.Facts.FirstRun == nil && m.targetMayStart() {
			m.Facts.Swap = rollout.Swap{Mode: rollout.Hold, Declined: m.swapTo(m.Target).Declined}
		}
		m.answerSleep(supersededBy(why))
	}
}

// reconcileStop takes a server from its closed gate to its signal, or back to serving. The stages
// are: drain the requests, get the app's proof, record the stop in the journal, and signal. The
// first cases are the reasons to turn back, and are checked at every stage.
func (m *machine) reconcileStop(must Cause) {
	l := &m.Launch
	if must != "" {
		m.endFor(must)
	}
	switch {
	case must == "" && !l.stop.cause.isSleep():
		m.resume(nil) // The reason for the stop has been withdrawn.
	case l.stop.cause.isSleep() && m.swapping():
		m.resume(supersededBy(m.swapCause(*l)))
	case l.stop.cause.isAutomaticSleep() && m.orders.sleep != l.ID && !m.stillIdle():
		m.resume(nil)
	case l.stop.cause.isSleep() && len(m.firmAwakeReasons(m.Input)) > 0:
		m.resume(fault.Conflict.Errorf("it stays awake: %s", m.Explain(m.firmAwakeReasons(m.Input)[0], m.Input)))
	case l.stop.cause.isSleep() && m.Traffic.Waiting > 0 && m.reached(m.Traffic.WaitingSince.Add(sleepOrderGrace)):
		m.resume(errVisited)
	case m.gate.openTo != 0:
		m.stepAgain() // Count the requests again once the gate has closed.
	case l.Stage == Draining:
		m.finishDrain()
	case l.Stage == Proving && !l.proof.passed && m.mustAwaitRuns(*l):
		m.resume(nil) // A swap has superseded the sleep, and uses AwaitRuns instead of the proof.
	case l.Stage == Proving && (l.proof.passed || !l.stop.cause.isSleep()):
		m.recordStop()
	case l.Stage == Recording && (m.writes.isDone(l.stop.write) || m.writes.hasFailed(l.stop.write)):
		m.finishRecording()
	}
}

// stillIdle reports whether no reason to stay awake has appeared since the decision to sleep.
func (m *machine) stillIdle() bool {
	at, ok := m.SleepsAt(m.Input)
	return ok && !at.After(m.Now)
}

// finishDrain waits for the requests in flight, and then begins the next stage.
// When the drain time runs out, a sleep is cancelled, and any other stop goes ahead.
func (m *machine) finishDrain() {
	l := &m.Launch
	if open := m.Traffic.InFlight + m.Traffic.Kept; open > 0 {
		if !m.reached(l.stop.closedAt.Add(m.DrainTime())) {
			return
		}
		if l.stop.cause.isSleep() {
			m.resume(errStillBusy(open, m.DrainTime()))
			return
		}
	}
	if m.Traffic.Lingering > 0 {
		m.endStreams(l) // Ignored streams do not count as in flight, but the app would wait for them.
	}
	switch {
	case l.stop.cause.isSleep() && m.Plan().MustProve:
		m.prove()
	case m.awaitRuns(l):
	case l.stop.cause.IsSwap() && m.firstRunIsHold():
		m.stop(l.stop.cause) // Requests are waiting, and the first run's record already tells a successor about this stop.
	default:
		m.recordStop()
	}
}

// recordStop journals the stop before the signal is sent, so that a successor
// never gives requests to a server that may have been signalled.
func (m *machine) recordStop() {
	m.Launch.Stage = Recording
	m.Launch.stop.write = m.write()
	m.Facts.Ending = m.Launch.stop.cause
}

func (m *machine) finishRecording() {
	// A forced stop needs no journal record: the catalog has it, or the node is exiting.
	if m.writes.isDone(m.Launch.stop.write) || m.Launch.stop.cause.isForcedStop() {
		m.stop(m.Launch.stop.cause)
		return
	}
	err := fmt.Errorf("it keeps serving, because the journal could not record the stop: %w", m.writes.err)
	m.failRestart(err)
	m.resume(err)
}

// resume cancels a stop that has not sent its signal, so that the same launch serves
// again. If why is not nil, it is the answer to a pending order to sleep.
func (m *machine) resume(why error) {
	m.Launch.Stage = Serving
	m.Launch.stop.cause = ""
	m.Launch.stop.streamsEnded = false
	m.Facts.Ending = ""
	m.Launch.idle.evictedAt, m.Launch.stop.runs = time.Time{}, runsUnasked
	if m.Facts.Proving {
		m.cancelProof()
	} else if m.Launch.unreachable {
		m.Launch.Stage = Rechecking
	}
	if why != nil {
		m.answerSleep(why)
	}
	m.stepAgain() // Decide again once the gate is open.
}

// stop signals the current server. After this the server can never serve again.
func (m *machine) stop(why Cause) {
	if m.isFirstRun(m.Launch) {
		m.cancelFirstRun()
	}
	if next := m.Next; next.Stage != Absent {
		m.Next = Launch{}
		m.discard(next, why)
	}
	if why.isSleep() {
		m.noteLasting()
	}
	m.Launch.Stage = Stopping
	if m.Facts.Launch == m.Launch.ID {
		m.Facts.Ending = why
	}
	m.endFor(why)
	m.do(Stop{Launch: m.Launch.ID})
}

// finishStop records that the current server is gone, and decides what follows:
// the next launch of a swap, sleep, or nothing.
func (m *machine) finishStop() {
	switch why := m.Launch.stop.cause; {
	case why.IsSwap() && m.Config.StopFor == "":
		m.demand = Reason{Cause: why}
		if !m.Facts.Awake || m.Launch.stop.isRetry {
			m.demand = m.Launch.Why // The swap interrupted a wake, which continues with its original reason.
		}
	case why.isSleep():
		m.earlyExits = 0
		m.announce(UserEvent{Kind: Slept, Reason: Reason{Cause: why, Detail: m.Launch.stop.note}})
		m.Facts.Awake = false
		// In these cases an implicit demand would wake the instance again at once.
		toldToSleep := why == ByCommand && m.Plan().NeverSleep
		finished := why == ByFinishing && m.implicitDemand() != ""
		m.manuallyAsleep = toldToSleep || finished
		if m.Facts.Proving {
			m.keepProof()
		}
		if why == ByMemory && m.implicitDemand() == ByWarmth {
			m.manuallyAsleep = true
		}
	case m.Facts.Awake:
		m.announce(UserEvent{Kind: Stopped, Reason: Reason{Cause: why, Detail: m.Launch.stop.note}})
		m.Facts.Awake = false
	}
	if m.Launch.stop.cause != ByFailure && m.Facts.Failure == nil {
		m.backoff = retryState{}
	}
	m.forgetLaunch()
	if len(m.AuxLaunches) > 0 {
		m.stepAgain() // The auxiliary launches were reconciled while the server was still there.
	}
}

// forgetLaunch drops the current server, and all state that concerned only that server.
func (m *machine) forgetLaunch() {
	m.answerSleep(nil)
	m.announceThaw()
	m.Launch = Launch{}
	m.Facts.Launch = 0
	m.Facts.StartTook = 0
	m.Facts.Ending = ""
	m.Facts.Proving = false
	m.Facts.Alarm = nil
	m.stay = Stay{}
	m.objection = Objection{}
	m.pauses = slices.DeleteFunc(m.pauses, func(p workerPause) bool { return !p.worker.Always })
}
