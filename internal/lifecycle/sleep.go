package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/fault"
)

const (
	// drainPatience is how long a visitor waits for a sleep that was ordered
	// before cancelling it. With none, the order could never succeed under
	// steady traffic. An automatic sleep yields at once.
	drainPatience = 250 * time.Millisecond
	// writeRetry is the pause after the journal could not record a stop.
	writeRetry = 2 * time.Second
)

// serve decides whether a launch that is up should begin to leave.
func (m *machine) serve(must Cause) {
	if must == "" && m.Launch.Stage == Serving {
		m.answerAwake(nil)
		if !m.settled() && m.reached(m.settlesAt()) {
			m.settle()
		}
	}
	switch {
	case must.isHalt():
		m.drain(must)
	case must != "":
		// The old launch serves on while its tasks use up their drain time.
		if m.reached(m.writeAgain) && !slices.ContainsFunc(m.Sides, Side.isTask) {
			m.drain(must)
		}
	case m.Launch.Stage != Serving:
	case m.orders.sleep == m.Launch.ID && m.settled():
		m.drain(ByCommand)
	case !m.gateOpen:
		m.LookAt = m.Now // Idleness is judged at an open gate.
	default:
		if at, ok := m.SleepsAt(m.Input); ok && m.reached(at) {
			m.do(HoldGateIfIdle{LastVisit: m.Traffic.LastVisit})
		}
	}
}

func (s State) settlesAt() time.Time { return s.Launch.ReadyAt.Add(s.Config.Settle) }

// drain closes the gate. The traffic of this step was observed while it was
// still open, so the count of requests in flight is taken at the next.
func (m *machine) drain(why Cause) {
	m.Launch.Stage, m.Launch.closedAt = Draining, m.Now
	m.endFor(why)
}

// endFor sets why the launch is ending. A later cause supersedes an earlier.
func (m *machine) endFor(why Cause) {
	l := &m.Launch
	if why == l.ending {
		return
	}
	l.ending = why
	if m.Facts.Ending != "" {
		m.Facts.Ending = why
	}
	if why.isSwap() || why.isHalt() {
		m.do(EndStreams{})
	}
	if why.isSwap() {
		m.answerSleep(supersededBy(why))
	}
}

// leave takes a launch from its closed gate to its signal, or back to serving.
// The order is: drain, proof, journal, signal.
func (m *machine) leave(must Cause) {
	l := &m.Launch
	if must != "" {
		m.endFor(must)
	}
	switch {
	case must == "" && !l.ending.isSleep():
		m.resume(nil) // Whatever required its end has been withdrawn.
	case l.ending == ByIdleness && m.orders.sleep != l.ID && !m.stillIdle():
		m.resume(nil)
	case l.ending.isSleep() && len(m.firmHolds(m.Input)) > 0:
		m.resume(fault.Conflict.Errorf("it stays awake: %s", m.Explain(m.firmHolds(m.Input)[0], m.Input)))
	case l.ending.isSleep() && m.Traffic.Waiting > 0 && m.reached(m.Traffic.WaitingSince.Add(drainPatience)):
		m.resume(errVisited)
	case m.gateOpen:
		m.LookAt = m.Now // Count again once the gate has closed.
	case l.Stage == Draining:
		m.finishDrain()
	case l.Stage == Proving && (l.proved || !l.ending.isSleep()):
		m.record()
	case m.recorded:
		m.finishRecording()
	}
}

// stillIdle reports whether nothing has come up since the decision to sleep.
func (m *machine) stillIdle() bool {
	at, ok := m.SleepsAt(m.Input)
	return ok && !at.After(m.Now)
}

func (m *machine) finishDrain() {
	l := &m.Launch
	if m.Traffic.InFlight > 0 {
		if !m.reached(l.closedAt.Add(m.Config.Drain)) {
			return
		}
		if l.ending.isSleep() {
			m.resume(errStillBusy(m.Traffic.InFlight, m.Config.Drain))
			return
		}
	}
	if l.ending.isSleep() && m.Config.MustProve {
		m.prove()
		return
	}
	m.record()
}

func (m *machine) record() {
	m.Launch.Stage, m.Facts.Ending = Recording, m.Launch.ending
	m.writes++
}

func (m *machine) finishRecording() {
	// A halt needs no record: the catalog holds it, or the node is going away.
	if m.recordErr == nil || m.Launch.ending.isHalt() {
		m.writeError = ""
		m.stop(m.Launch.ending)
		return
	}
	m.writeError, m.writeAgain = m.recordErr.Error(), m.Now.Add(writeRetry)
	err := fmt.Errorf("it serves on, because the journal could not record the stop: %w", m.recordErr)
	if m.orders.restart == m.Launch.ID {
		m.answerAwake(err)
	}
	m.resume(err)
}

// resume cancels a launch's leaving before the signal: the same launch serves
// on. why is the answer to an order to sleep.
func (m *machine) resume(why error) {
	m.Launch.Stage, m.Launch.ending, m.Facts.Ending = Serving, "", ""
	if m.Facts.Proving {
		m.release()
	} else if m.Launch.inDoubt {
		m.Launch.Stage = Rechecking
	}
	if why != nil {
		m.answerSleep(why)
	}
	m.LookAt = m.Now // Decide afresh once the gate is open.
}

// stop sends the signal. From here there is no way back.
func (m *machine) stop(why Cause) {
	m.Launch.Stage = Stopping
	if m.Facts.Launch == m.Launch.ID {
		m.Facts.Ending = why
	}
	m.endFor(why)
	m.do(Stop{Launch: m.Launch.ID})
}

// bury records that the current launch is gone.
func (m *machine) bury() {
	switch why := m.Launch.ending; {
	case why.isSwap() && m.Config.Halt == "":
		m.demand = Reason{Cause: why}
		if !m.Facts.Awake {
			m.demand = m.Launch.Why // The wake that was cut short goes on.
		}
	case why.isSleep():
		m.announce(News{Kind: Slept, Reason: Reason{Cause: why}})
		m.Facts.Awake, m.dozing = false, m.Config.NeverSleep && why == ByCommand || why == ByFinishing && m.standingDemand() != ""
		if m.Facts.Proving {
			m.keepProof()
		}
	case m.Facts.Awake:
		m.announce(News{Kind: Halted, Reason: Reason{Cause: why}})
		m.Facts.Awake = false
	}
	if m.Launch.ending != ByFailure {
		m.backoff = backoff{}
	}
	m.answerSleep(nil)
	m.Launch, m.Facts.Launch, m.Facts.Ending = Launch{}, 0, ""
	m.Facts.Vetoes, m.Facts.Proving, m.Facts.Alarm, m.stay, m.objection = nil, false, nil, Stay{}, Objection{}
	m.pauses = slices.DeleteFunc(m.pauses, func(p pause) bool { return !p.worker.Always })
}

// buryUnseen records the end of a launch that went while no node was watching.
func (m *machine) buryUnseen() {
	m.Launch = Launch{ID: m.Facts.Launch, ending: m.Facts.Ending}
	if m.Facts.Ending == "" {
		m.announce(News{Kind: Crashed, Reason: Reason{Cause: ByFailure, Detail: "it ended while the node was down"}})
		m.Facts.Awake = false
	}
	m.bury()
}
