package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/gate"
)

// After each failure in a row, the next start waits twice as long.
const (
	minBackoff = 250 * time.Millisecond
	maxBackoff = 30 * time.Second
	// A request waits out this much of a backoff; more, and it is refused.
	backoffPatience = time.Second
	// Failures further apart than this are not in a row.
	backoffMemory = 2 * maxBackoff
)

type backoff struct {
	delay   time.Duration
	until   time.Time
	refusal gate.Refusal // zero after a crash, which delays no request
}

// backingOff reports whether the next start is too far off to wait for.
func (m *machine) backingOff() bool {
	return m.backoff.refusal.Reason != "" && !m.reached(m.backoff.until.Add(-backoffPatience))
}

// steerDemand notes who wants a launch, and starts one when it may.
func (m *machine) steerDemand() {
	if m.backoff.delay > 0 && m.reached(m.backoff.until.Add(backoffMemory)) {
		m.backoff = backoff{}
	}
	if m.Config.Halt != "" {
		if m.Facts.Awake && m.Launch.Stage == Absent { // It was between the launches of a swap.
			m.announce(News{Kind: Halted, Reason: Reason{Cause: m.Config.Halt}})
			m.Facts.Awake = false
		}
		m.demand, m.dozing = Reason{}, false
		m.answerHalt()
		return
	}
	if m.Launch.Stage != Absent && m.Launch.Stage != Stopping {
		return
	}
	// Demand outlives what made it: a wake goes on if its waiter hangs up.
	switch {
	case m.demand.Cause != "":
	case m.orders.restarting:
		m.demand = Reason{Cause: ByRestart}
	case m.orders.wake != "":
		m.demand = Reason{Cause: m.orders.wake}
	case m.Traffic.Waiting > 0 && m.refusal().Reason == "":
		m.demand = Reason{Cause: Cause(m.Traffic.WaitingFor.Cause), Detail: m.Traffic.WaitingFor.Detail}
	}
	if m.Launch.Stage != Absent || m.oldLaunchesRemain() || slices.ContainsFunc(m.Sides, Side.followsServer) {
		return
	}
	switch standing := m.standingDemand(); {
	case m.demand.Cause != "":
		if m.backoff.refusal.Reason == "" || m.reached(m.backoff.until) {
			m.start(m.demand)
		}
	case standing != "" && m.reached(m.backoff.until):
		m.start(Reason{Cause: standing})
	}
}

// standingDemand returns why the instance should be awake though nobody asks, if so.
func (m *machine) standingDemand() Cause {
	switch {
	case m.Config.AutowakeOff || m.dozing:
	case m.Config.NeverSleep:
		return ByAlwaysOn
	case m.Config.KeepsTime && m.Facts.Unproven:
		return ByNoProof
	case m.Now.Before(m.Timers.WarmUntil):
		return ByWarmth
	}
	return ""
}

func nextDelay(last time.Duration) time.Duration { return min(max(2*last, minBackoff), maxBackoff) }

func (m *machine) start(why Reason) {
	m.demand, m.dozing, m.windowFrom = Reason{}, false, time.Time{}
	m.Launch = Launch{ID: m.FreshID, Version: m.Config.Version, Stage: Starting, Why: why, StartedAt: m.Now}
	m.do(Start{Launch: m.Launch, FirstRun: !m.settled()})
}

func (m *machine) becomeReady() {
	if m.mustEnd() != "" {
		return // It is about to be stopped, and must get no traffic.
	}
	news := News{Kind: Woke, Reason: m.Launch.Why, Took: m.Now.Sub(m.Launch.StartedAt)}
	if m.Facts.Awake {
		news.Kind = Swapped
	}
	m.announce(news)
	m.Launch.Stage, m.Launch.ReadyAt = Serving, m.Now
	m.Facts.Awake, m.Facts.Launch = true, m.Launch.ID
	if f := m.Facts.Failure; f != nil && (m.settled() || !f.WasReady || f.Version != m.Launch.Version) {
		m.Facts.Failure = nil
	}
	m.backoff.refusal = gate.Refusal{}
	m.Facts.Unproven = m.Config.KeepsTime
	if m.Launch.Why.Cause.earnsWindow() || !m.windowFrom.IsZero() || m.orders.wake != "" {
		m.windowFrom = m.Now
	}
}

func (m *machine) settle() { m.Facts.Good, m.Facts.Failure = m.Launch.Version.Release, nil }

// settled reports whether the current launch runs the good release.
func (s State) settled() bool { return s.Launch.Version.Release == s.Facts.Good }

// fail records that the current launch has failed, and clears it away.
func (m *machine) fail(detail string, timedOut bool) {
	failure := &Failure{
		At: m.Now, Launch: m.Launch.ID, Version: m.Launch.Version,
		Detail: detail, WasReady: !m.Launch.ReadyAt.IsZero(), TimedOut: timedOut,
	}
	delay := nextDelay(m.backoff.delay)
	m.backoff = backoff{delay: delay, until: m.Now.Add(delay)}
	news := News{Kind: Crashed, Reason: Reason{Cause: ByFailure, Detail: detail}}
	if m.Launch.ending.isSwap() {
		m.demand = Reason{Cause: m.Launch.ending}
	}
	if !failure.WasReady {
		news = News{Kind: NotWoken, Reason: Reason{Cause: m.Launch.Why.Cause, Detail: detail}}
		m.backoff.refusal = gate.Refusal{Reason: failure.Reason(), RetryAt: m.backoff.until}
		m.do(RefuseAtGate{Refusal: m.backoff.refusal})
		m.gate = m.backoff.refusal.Reason
		m.Traffic.Waiting = 0
		m.answerAwake(&StartError{Failure: failure})
	}
	m.announce(news)
	m.Facts.Awake, m.Facts.Failure = false, failure
	m.stop(ByFailure)
}

// Reason returns what the waiters for a failed start are told.
func (f *Failure) Reason() gate.Reason {
	if f.TimedOut {
		return gate.WakeTimeout
	}
	return gate.WakeFailed
}
