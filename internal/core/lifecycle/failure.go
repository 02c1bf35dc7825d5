package lifecycle

import (
	"cmp"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Failed says that a server could not be spawned, has exited, or did not get
// ready in time.
type Failed struct {
	Launch   name.ID
	Of       name.ID // the replica that failed, if the server has replicas
	Detail   string
	TimedOut bool
	// InfraError has the same meaning as in [rollout.Failure].
	InfraError bool
	// MayRetry says that a service has exited soon after its start, perhaps because another service was not ready.
	MayRetry bool
}

func (e Failed) apply(m *machine) {
	f := rollout.Failure{Launch: cmp.Or(e.Of, e.Launch), Detail: e.Detail, TimedOut: e.TimedOut, InfraError: e.InfraError}
	switch l := m.server(e.Launch); {
	case l == nil || l.Stage == Stopping:
	case l == &m.Launch && e.MayRetry && m.retryEarlyExit():
	case l == &m.Launch:
		m.failLaunch(f)
	case l == &m.Next:
		failed := m.Next
		m.Next = Launch{}
		m.failBeside(m.recordFailure(f, failed), failed.Why.Cause)
		m.discard(failed, ByFailure)
	default:
		m.signal(l)
	}
}

// failureOutcome is a failure together with its consequences.
type failureOutcome struct {
	rollout.Failure
	// hasAlternative says that there is another version to start: the good version,
	// or the same version after a retry.
	hasAlternative bool
	halt           *UserEvent
	vacant         bool // no server is left
}

// recordFailure fills in and records a failure of the server l, or of a worker or migration that belongs
// to l. If l was on its first run, the failure ends that run and may halt the rollout.
func (m *machine) recordFailure(f rollout.Failure, l Launch) failureOutcome {
	if f.InfraError && m.isFirstRun(l) {
		m.cancelFirstRun()
	}
	f.At = m.Now
	f.Version = l.Version
	f.WasReady = !l.ReadyAt.IsZero()
	f.FirstRun = m.isFirstRun(l)
	f.Beside = l.spawned && (m.standby() != nil || m.Launch.ready() && m.Launch.ID != l.ID)
	m.Facts.Failure = &f
	outcome := failureOutcome{Failure: f}
	if !f.FirstRun {
		return outcome
	}
	m.undo.Due = m.undo.FirstRunLaunch == m.Facts.FirstRun.Launch
	tolerance := 0
	if m.Tolerance != nil {
		tolerance = m.Tolerance(f.Version.Release)
	}
	verdict := m.rollout().Fail(*m.Facts.FirstRun, m.Config.Instance, f, tolerance)
	if verdict == rollout.Halted {
		outcome.halt = &UserEvent{Kind: Halted, Reason: Reason{Cause: ByFailure, Detail: f.Detail}, Release: f.Version.Release}
	}
	m.endFirstRun()
	if verdict != rollout.Overtaken && m.orders.wake == ByDeploy {
		m.orders.wake = "" // The instance was woken only to try this release.
	}
	outcome.hasAlternative = m.undo.Due || m.Target.Release != 0 && (m.Target != f.Version || verdict == rollout.Overtaken)
	return outcome
}

// report announces a failure, and the halt of the rollout if the failure caused one.
func (m *machine) report(f failureOutcome, startedFor Cause) {
	event := UserEvent{Kind: NotWoken, Reason: Reason{Cause: startedFor, Detail: f.Detail}, Release: f.Version.Release, Vacant: f.vacant}
	if f.WasReady {
		event.Kind, event.Cause = Crashed, ByFailure
	}
	m.announce(event)
	if f.halt != nil {
		m.announce(*f.halt)
	}
}

// failBeside handles a failure that has left the current server running.
func (m *machine) failBeside(f failureOutcome, startedFor Cause) {
	m.report(f, startedFor)
	m.failRestart(&StartError{Failure: f.Failure})
	if !f.hasAlternative {
		m.backOff()
	}
}

// failBeforeServer fails the open first run at a point before its server was started, such as its migration.
func (m *machine) failBeforeServer(f rollout.Failure) {
	run := m.Facts.FirstRun
	outcome := m.recordFailure(f, Launch{ID: run.Launch, Version: run.Version})
	if m.Launch.Stage != Absent {
		m.failBeside(outcome, ByDeploy)
		return
	}
	m.loseServer(outcome, cmp.Or(m.demand.Cause, ByDeploy))
}

// failLaunch handles a failure of the current server. The standby takes its place if
// there is one, or else the server that was starting beside it.
func (m *machine) failLaunch(f rollout.Failure) {
	failed := m.Launch
	outcome := m.recordFailure(f, failed)
	if m.standby() == nil && m.Next.Stage == Absent {
		m.loseServer(outcome, failed.Why.Cause)
		m.stop(ByFailure)
		return
	}
	m.report(outcome, failed.Why.Cause)
	m.forgetLaunch()
	m.discard(failed, ByFailure)
	if m.standby() != nil {
		m.Facts.Awake = true
		m.switchTo(m.takeStandby(), Reason{Cause: ByFallback})
		return
	}
	m.Launch = m.Next
	m.Next = Launch{}
	m.Facts.Awake = false
}

// loseServer handles a failure that has left the instance with no server.
func (m *machine) loseServer(f failureOutcome, startedFor Cause) {
	f.vacant = true
	m.report(f, startedFor)
	wasAwake := m.Facts.Awake
	m.Facts.Awake, m.demand = false, Reason{}
	switch {
	case f.hasAlternative: // Requests go on waiting for the other version.
		m.do(ExtendWaits{})
		m.failRestart(&StartError{Failure: f.Failure})
		if wasAwake {
			m.demand = Reason{Cause: ByFallback}
		}
	case f.WasReady || m.Target.Release == 0:
		m.backOff()
		if m.Launch.stop.cause.IsSwap() {
			m.demand = Reason{Cause: m.Launch.stop.cause}
		}
		if m.Target.Release == 0 {
			m.answerAwake(&StartError{Failure: f.Failure})
		}
	default:
		m.refuseWake(f.Failure)
	}
}

// refuseWake fails every request and order that waits for a start, and begins a backoff.
func (m *machine) refuseWake(f rollout.Failure) {
	m.backOff()
	m.backoff.refusal = gate.Refusal{Reason: RefusalFor(f), RetryAt: m.backoff.until}
	m.do(RefuseAtGate{Refusal: m.backoff.refusal})
	m.gate, m.Traffic.Waiting = gateSetting{refusal: m.backoff.refusal.Reason}, 0
	m.answerAwake(&StartError{Failure: f})
}

func (m *machine) backOff() {
	delay := nextDelay(m.backoff.delay)
	m.backoff = retryState{delay: delay, until: m.Now.Add(delay)}
}

// RefusalFor returns the reason to give to requests that waited for a failed start.
func RefusalFor(f rollout.Failure) gate.Reason {
	if f.TimedOut {
		return gate.WakeTimeout
	}
	return gate.WakeFailed
}
