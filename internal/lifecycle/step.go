package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/name"
)

// maxLateness is how late a step may come before the node must assume that it
// was itself suspended, and so saw nothing.
const maxLateness = 2 * time.Second

// Input is the world as the caller sees it at a step.
type Input struct {
	Now     time.Time // with a monotonic reading
	Traffic gate.Traffic
	Timers  Timers
	FreshID name.ID // for a launch, should one start
}

// Step returns the state that follows ev and the work that it calls for.
func Step(s State, ev Event, in Input) (State, []Effect) {
	m := machine{State: s, Input: in}
	m.Sides, m.pauses = slices.Clone(s.Sides), slices.Clone(s.pauses)
	if !s.LookAt.IsZero() && in.Now.Sub(s.LookAt) > maxLateness && s.hasIdleWindow(in) {
		m.windowFrom = in.Now
	}
	m.LookAt = time.Time{}

	ev.apply(&m)
	if m.Launch.Stage != Absent {
		m.steerLaunch()
	}
	m.stopSides()
	if m.Launch.gone && !slices.ContainsFunc(m.Sides, Side.followsServer) {
		m.bury()
	}
	m.steerDemand()
	m.startWorkers()
	m.steerGate()
	if m.Facts != s.Facts || len(m.news) > 0 || m.writes != s.writes {
		record := Record{Facts: m.Facts, News: m.news}
		if m.writes != s.writes {
			record.Write = m.writes
		}
		m.do(record)
	}
	// Answers go last, so that whoever hears one finds its news in the journal.
	return m.State, append(m.effects, m.answers...)
}

// machine is a step in progress.
type machine struct {
	State
	Input

	effects []Effect
	answers []Effect
	news    []News

	recorded  bool // the awaited journal write has ended, with recordErr
	recordErr error
}

func (m *machine) do(e Effect) { m.effects = append(m.effects, e) }

// announce adds news about the current launch.
func (m *machine) announce(n News) {
	n.Release = m.Launch.Version.Release
	m.news = append(m.news, n)
}

// reached reports whether t has come. If not, it arranges a step for then.
func (m *machine) reached(t time.Time) bool {
	if !m.Now.Before(t) {
		return true
	}
	if m.LookAt.IsZero() || t.Before(m.LookAt) {
		m.LookAt = t
	}
	return false
}

// steerLaunch moves the current launch on as far as the facts allow.
func (m *machine) steerLaunch() {
	must := m.mustEnd()
	switch m.Launch.Stage {
	case Starting:
		if must != "" {
			m.stop(must)
		}
	case Serving, Rechecking, Releasing:
		m.serve(must)
	case Stopping:
		if must != "" && m.Launch.ending != ByFailure {
			m.endFor(must)
		}
	case Absent, Draining, Proving, Recording:
	}
	if stage := m.Launch.Stage; stage == Draining || stage == Proving || stage == Recording {
		m.leave(must)
	}
}

// mustEnd returns why the current launch may not go on, if it may not.
func (m *machine) mustEnd() Cause {
	switch {
	case m.Config.Halt != "":
		return m.Config.Halt
	case m.Launch.Version.Release != m.Config.Version.Release:
		return ByDeploy
	case m.Launch.Version.Env != m.Config.Version.Env:
		return ByEnv
	case m.orders.restart == m.Launch.ID:
		return ByRestart
	}
	return ""
}

// steerGate brings the gate into line with the state.
func (m *machine) steerGate() {
	open, refusal := m.Launch.Stage == Serving, m.refusal()
	switch {
	case open == m.gateOpen && refusal.Reason == m.gate:
		return
	case open:
		m.do(OpenGate{Launch: m.Launch.ID})
	case refusal.Reason != "":
		m.do(RefuseAtGate{Refusal: refusal})
	default:
		m.do(HoldGate{})
	}
	m.gateOpen, m.gate = open, refusal.Reason
}

// refusal returns why requests should be turned away and not held, if so.
func (m *machine) refusal() gate.Refusal {
	switch stage := m.Launch.Stage; {
	case m.Config.Halt != "":
		return gate.Refusal{Reason: gate.Stopped}
	case stage != Absent && stage != Stopping || m.demand.Cause != "":
		return gate.Refusal{}
	case m.Config.AutowakeOff:
		return gate.Refusal{Reason: gate.WakeOff}
	case m.backingOff():
		return m.backoff.refusal
	}
	return gate.Refusal{}
}
