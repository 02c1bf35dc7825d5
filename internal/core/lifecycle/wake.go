package lifecycle

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// After each failure in a row, the next start waits twice as long.
const (
	minBackoff = 250 * time.Millisecond
	maxBackoff = 30 * time.Second
	// A request waits if this much of a backoff is left, or less. Otherwise the request is refused.
	maxBackoffWait = time.Second
	// Failures further apart than this are not in a row.
	backoffMemory = 2 * maxBackoff
)

// retryState is the backoff after a failure. The zero value means no delay.
type retryState struct {
	delay   time.Duration
	until   time.Time
	refusal gate.Refusal // zero after a crash, because a crash delays no request
}

func nextDelay(last time.Duration) time.Duration { return backoff.Next(last, minBackoff, maxBackoff) }

// isStartDelayed reports whether the backoff after a failed start has yet to end.
func (m *machine) isStartDelayed() bool {
	return m.backoff.refusal.Reason != "" && !m.reached(m.backoff.until)
}

// backingOff reports whether the next start is too far off for requests to wait for it.
func (m *machine) backingOff() bool {
	return m.backoff.refusal.Reason != "" && !m.reached(m.backoff.until.Add(-maxBackoffWait))
}

// reconcileDemand decides whether a launch is wanted, and records the reason in demand.
func (m *machine) reconcileDemand() {
	// A removed instance must come to rest at once, or it could not return to this node.
	if m.Config.StopFor == ByRemoval || m.backoff.delay > 0 && m.reached(m.backoff.until.Add(backoffMemory)) {
		m.backoff = retryState{}
	}
	if m.Target.Release == 0 {
		m.failRestart(ErrDown)
	}
	switch {
	case m.Config.StopFor != "":
		m.dropDemand(m.Config.StopFor)
		m.answerForcedStop()
	case m.IsDown():
		m.dropDemand(ByFailure)
		m.answerAwake(ErrDown)
	case m.Launch.up() || m.demand.Cause != "":
		// Demand outlasts its cause: a wake continues even if its visitor hangs up.
	case m.orders.restart:
		m.demand = Reason{Cause: ByRestart}
	case m.orders.wake != "":
		m.demand = Reason{Cause: m.orders.wake}
	case m.Traffic.Waiting > 0 && m.refusal().Reason == "":
		m.demand = Reason{Cause: Cause(m.Traffic.WaitingFor.Cause), Detail: m.Traffic.WaitingFor.Detail, Agent: m.Traffic.WaitingFor.Agent}
	case m.Launch.Stage == Absent && m.implicitDemand() != "" && m.reached(m.backoff.until):
		m.demand = Reason{Cause: m.implicitDemand(), Detail: string(m.Config.Dependent)}
	case m.isTryingTarget(): // The server that the first run was to replace has crashed. Every first run must have an outcome.
		m.demand = Reason{Cause: ByDeploy}
	}
}

func (m *machine) dropDemand(why Cause) {
	if m.Facts.Awake && m.Launch.Stage == Absent { // The instance was between the two launches of a swap.
		m.announce(UserEvent{Kind: Stopped, Reason: Reason{Cause: why}})
		m.Facts.Awake = false
	}
	m.demand, m.manuallyAsleep = Reason{}, false
}

// implicitDemand returns why the instance should be awake with no request or
// order, or "" if there is no such reason.
func (m *machine) implicitDemand() Cause {
	switch plan := m.planOf(m.Target); {
	case m.Config.Dependents > 0:
		return ByNeed
	case m.Config.AutowakeOff || m.manuallyAsleep:
	case plan.NeverSleep:
		return ByAlwaysOn
	case plan.KeepsTime && m.Facts.DeadlinesUnknown:
		return ByNoProof
	case m.Now.Before(m.Timers.WarmUntil):
		return ByWarmth
	}
	return ""
}

// startServer starts the server that is wanted, as soon as nothing is in its way. If the release has yet to
// migrate the data, startServer starts the migration instead, and the server follows at a later step.
func (m *machine) startServer() {
	switch {
	case m.Config.StopFor != "" || len(m.Former) >= maxFormer || m.failedServersRemain():
		return
	case m.Launch.Stage != Absent:
		if m.swapCause(m.Launch) != "" && m.reached(m.backoff.until) {
			m.startNext()
		}
		return
	case m.demand.Cause == "" || m.isStartDelayed():
		return
	case slices.ContainsFunc(m.AuxLaunches, func(s AuxLaunch) bool { return s.followsServer() || s.Role == RoleMigration }):
		return
	}
	v := m.Target
	switch {
	case m.stoppingForHold():
		return
	case !m.targetMayStart():
		v = m.Facts.Good
		if !m.mayServeMeanwhile(v) {
			return
		}
	case m.isTryingTarget() && m.planOf(v).Migrates && m.rollout().OwesMigration(v.Release):
		m.startAux(AuxLaunch{ID: m.newID(), Role: RoleMigration, Name: "migrate", Version: v, FirstRunSeq: m.Facts.FirstRun.Seq})
		return
	}
	why := m.demand
	m.demand = Reason{}
	m.manuallyAsleep = false
	m.windowFrom = time.Time{}
	m.Launch = m.start(v, why)
}

// mayServeMeanwhile reports whether the good version should start because the target's first run is delayed.
func (m *machine) mayServeMeanwhile(good rollout.Version) bool {
	paused := m.Now.Before(m.writes.retryAt) || m.Now.Before(m.firstRun.checkAgain)
	delayed := m.firstRun.awaitsSlot || m.Facts.FirstRun == nil && m.firstRun.checking == 0 && paused
	return delayed && m.rollout().Permits(good) && len(m.Former) == 0 &&
		!slices.ContainsFunc(m.AuxLaunches, func(s AuxLaunch) bool { return s.Version != good })
}

func (m *machine) start(v rollout.Version, why Reason) Launch {
	l := Launch{Version: v, Stage: Starting, Why: why, StartedAt: m.Now}
	if v == m.Facts.Good {
		l.ID = m.newID()
	} else {
		l.ID, m.firstRun.started = m.Facts.FirstRun.Launch, true
	}
	m.do(Start{Launch: l, FirstRun: v != m.Facts.Good})
	return l
}

// IsAwaited reports whether somebody waits for the server that has yet to be
// spawned, whatever the server was started for.
func (s State) IsAwaited(in Input) bool {
	visitors := in.Traffic.Waiting > 1 || in.Traffic.Waiting == 1 && Cause(in.Traffic.WaitingFor.Cause).isAwaited()
	return s.Launch.Stage == Starting && !s.Launch.spawned &&
		(visitors || s.Launch.Why.Cause.isAwaited() || s.orders.wake != "" || s.Config.Dependents > 0)
}

// takeGate records that the current server now serves, and announces the wake or the swap.
func (m *machine) takeGate(why Reason) {
	l := m.Launch
	event := UserEvent{Kind: Woke, Reason: why, Took: m.Now.Sub(l.StartedAt)}
	if m.Facts.Awake {
		event.Kind, event.Detail = Swapped, string(m.Facts.Swap.Mode)
	}
	if !l.ReadyAt.Equal(m.Now) {
		event.Took = 0 // The server is the standby, and was ready already.
	}
	m.announce(event)
	m.Facts.Awake = true
	m.Facts.Launch = l.ID
	m.Facts.StartTook = 0
	if m.Plan().Hibernate > 0 {
		m.Facts.StartTook = event.Took
	}
	m.Facts.DeadlinesUnknown = m.Plan().KeepsTime
	// A failed first run stays in the status while the good version serves in its place.
	// So does a crash of this same version, until the version has settled.
	if f := m.Facts.Failure; f != nil {
		standsIn := f.FirstRun && l.Version != m.Config.Offer.Version
		mayCrashAgain := f.WasReady && f.Version == l.Version && !m.settled()
		if !standsIn && !mayCrashAgain {
			m.Facts.Failure = nil
		}
	}
	m.backoff.refusal, m.objection = gate.Refusal{}, Objection{}
}
