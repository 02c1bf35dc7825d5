package lifecycle

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// needGrace keeps a dependency awake across the gap between two launches of its dependent, as in a hold swap.
const needGrace = 10 * time.Second

// Event tells [Step] what has happened. An event about a launch that is already gone is ignored.
type Event interface{ apply(*machine) }

// Look asks for a step when only the [Input] has changed: a deadline has come,
// or the traffic or the app's rollout state is different.
type Look struct{}

func (Look) apply(*machine) {}

// Configured brings a new Config.
type Configured struct{ Config Config }

func (e Configured) apply(m *machine) {
	if m.orders.stop && e.Config.StopFor == "" {
		m.answer(OrderStop, supersededBy(ByCommand))
		m.orders.stop = false
	}
	if m.Config.Dependents > 0 && e.Config.Dependents == 0 && !m.Plan().IsService { // A service's project bridges such a gap.
		m.neededUntil = m.Now.Add(min(m.Plan().Idle, needGrace))
	}
	before := m.Plan()
	m.configure(e.Config)
	m.chooseTarget()
	m.reviewNap(before)
	m.reviewProofs(before)
	m.manuallyAsleep = m.manuallyAsleep && (m.Plan().NeverSleep || m.Now.Before(m.Timers.WarmUntil))
}

func (m *machine) configure(c Config) {
	old, retry := m.Config.Offer.Retry, c.Offer.Retry
	m.Config = c
	if retry != nil && (old == nil || *old != *retry) {
		if err := m.rollout().AcceptRetry(c.ID, m.Now); err != nil {
			m.do(IgnoreRetry{Why: err})
		}
	}
}

// Ready says that a server has passed its readiness check.
type Ready struct{ Launch name.ID }

func (e Ready) apply(m *machine) {
	l := m.server(e.Launch)
	if l == nil {
		return
	}
	l.unreachable = false
	switch {
	case l.Stage == Rechecking:
		l.Stage = Serving
	case l.Stage != Starting || m.mustNotStart(*l) != "": // The server is about to be stopped, and must get no traffic.
	case l == &m.Launch:
		l.Stage = Serving
		l.ReadyAt = m.Now
		l.settleFrom = m.Now
		m.takeGate(l.Why)
		if l.Why.Cause.startsIdleWindow() || !m.windowFrom.IsZero() || m.orders.wake != "" {
			m.windowFrom = m.Now
		}
	case m.endCause(*l) == "" && m.Launch.hasGate():
		next := m.Next
		next.ReadyAt = m.Now
		next.settleFrom = m.Now
		m.Next = Launch{}
		m.switchTo(next, next.Why)
	default:
		m.do(Probe{Launch: l.ID}) // The old server cannot give up the gate yet, so ask again.
	}
}

// Finished says that a main process which takes no requests has exited with
// status 0. That counts as success, and settles the release.
type Finished struct{ Launch name.ID }

func (e Finished) apply(m *machine) {
	if e.Launch != m.Launch.ID || !m.Launch.ready() {
		Failed{Launch: e.Launch, Detail: "the process exited before it was ready"}.apply(m)
		return
	}
	if m.isFirstRun(m.Launch) {
		m.settle()
	}
	m.stop(ByFinishing)
}

// Unreachable says that a server that was ready has refused a connection.
type Unreachable struct{ Launch name.ID }

func (e Unreachable) apply(m *machine) {
	if e.Launch == m.Launch.ID && m.Launch.Stage == Serving {
		m.Launch.Stage, m.Launch.unreachable = Rechecking, true
		m.do(Probe{Launch: e.Launch, Again: true})
	}
}

// Idled says that [CloseGateIfIdle] closed the gate.
type Idled struct {
	Sleep Cause // why the launch is to sleep; empty for a nap
	// LastVisit is the gate's last visit as it closed for a nap. This step's [Input] may already have a later one.
	LastVisit time.Time
}

func (e Idled) apply(m *machine) {
	m.gate = gateSetting{}
	if e.Sleep != "" {
		m.drain(e.Sleep)
	} else {
		m.nap(e.LastVisit)
	}
}

// Gone says that nothing of a server is left running.
type Gone struct {
	Launch name.ID
	Note   string // a remark for the user, if the server had to be killed
}

func (e Gone) apply(m *machine) {
	if e.Launch != m.Launch.ID {
		m.dropFormer(e.Launch)
	} else if m.Launch.Stage == Stopping {
		m.Launch.stop.gone, m.Launch.stop.note = true, e.Note
	}
}
