package lifecycle

import (
	"slices"

	"github.com/torpor-host/torpor/internal/name"
)

// Event is news for [Step]. News about any launch but the current one is late,
// and is dropped.
type Event interface{ apply(*machine) }

// Look carries no news beyond the [Input]: the time has come, or traffic changed.
type Look struct{}

func (Look) apply(*machine) {}

// Configured brings a new Config.
type Configured struct{ Config Config }

func (e Configured) apply(m *machine) {
	if e.Config.Version != m.Config.Version {
		m.backoff, m.dozing, m.pauses = backoff{}, false, nil
		m.windowFrom = m.Now
	}
	m.dozing = m.dozing && (e.Config.NeverSleep || m.Now.Before(m.Timers.WarmUntil))
	if m.orders.halt && e.Config.Halt == "" {
		m.answer(OrderHalt, supersededBy(ByCommand))
		m.orders.halt = false
	}
	m.Config = e.Config
}

// Ready says that a launch has passed its readiness check.
type Ready struct{ Launch name.ID }

func (e Ready) apply(m *machine) {
	if e.Launch != m.Launch.ID {
		return
	}
	m.Launch.inDoubt = false
	switch m.Launch.Stage {
	case Starting:
		m.becomeReady()
	case Rechecking:
		m.Launch.Stage = Serving
	default:
	}
}

// Failed says that a launch could not be spawned, has exited, or did not get
// ready in time.
type Failed struct {
	Launch   name.ID
	Detail   string
	TimedOut bool
}

func (e Failed) apply(m *machine) {
	if e.Launch == m.Launch.ID && m.Launch.Stage != Stopping {
		m.fail(e.Detail, e.TimedOut)
	}
}

// Finished says that a main process which takes no requests has exited with
// status 0. That is success: it settles its release.
type Finished struct{ Launch name.ID }

func (e Finished) apply(m *machine) {
	switch {
	case e.Launch != m.Launch.ID || m.Launch.Stage == Stopping:
	case m.Launch.Stage == Starting:
		m.fail("the process exited before it was ready", false)
	default:
		m.settle()
		m.stop(ByFinishing)
	}
}

// Unreachable says that a launch that was ready has refused a connection.
type Unreachable struct{ Launch name.ID }

func (e Unreachable) apply(m *machine) {
	if e.Launch == m.Launch.ID && m.Launch.Stage == Serving {
		m.Launch.Stage, m.Launch.inDoubt = Rechecking, true
		m.do(Probe{Launch: e.Launch, Again: true})
	}
}

// Idled says that [HoldGateIfIdle] closed the gate.
type Idled struct{}

func (Idled) apply(m *machine) {
	m.gateOpen = false
	m.drain(ByIdleness)
}

// Recorded is the outcome of a [Record].
type Recorded struct {
	Write uint64
	Err   error
}

func (e Recorded) apply(m *machine) {
	if e.Write == m.writes && m.Launch.Stage == Recording {
		m.recorded, m.recordErr = true, e.Err
	}
}

// Gone says that nothing of a launch is left running.
type Gone struct{ Launch name.ID }

func (e Gone) apply(m *machine) {
	if e.Launch == m.Launch.ID && m.Launch.Stage == Stopping {
		m.Launch.gone = true
	}
}

// Recovered is the first event after the node has restarted, for an instance
// that was not at rest. It has the launches that were found alive, if any.
type Recovered struct {
	Running Launch
	Sides   []Side
}

func (e Recovered) apply(m *machine) {
	m.Sides = slices.Clone(e.Sides)
	if m.Facts.Launch != 0 && m.Facts.Launch != e.Running.ID {
		m.buryUnseen()
	}
	if e.Running.ID == 0 {
		if m.Facts.Awake { // The node died in the middle of a swap.
			m.demand = Reason{Cause: ByRestart}
		}
		return
	}
	m.demand = Reason{}
	m.Launch = e.Running
	m.windowFrom = m.Now
	m.announce(News{Kind: TakenOver, Reason: Reason{Cause: ByRestart, Detail: "the node restarted"}})
	switch {
	case m.Facts.Launch != e.Running.ID:
		m.Launch.Stage = Starting
		m.do(Probe{Launch: e.Running.ID, FirstRun: !m.settled()})
	case m.Facts.Ending != "":
		// The signal may have been sent, so there is no way back. But the app
		// has run unwatched since its proof, which no longer counts.
		m.Launch.ReadyAt, m.Facts.Proving = m.Now, false
		m.stop(m.Facts.Ending)
	default:
		m.Launch.ReadyAt = m.Now
		m.resume(nil)
	}
}
