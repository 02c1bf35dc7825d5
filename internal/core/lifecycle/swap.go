package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
)

// swapCause returns why the server l should be replaced, or "" if it should
// not. The swap may have to wait until the target may start.
func (s State) swapCause(l Launch) Cause {
	switch {
	case l.Stage == Absent || s.Target.Release == 0:
	case l.Version.Release != s.Target.Release && s.Target.Release != s.Offered().Release:
		return ByFallback
	case l.Version.Release != s.Target.Release:
		return ByDeploy
	case l.Version != s.Target:
		return ByEnv
	case l.outdated:
		return ByRestart
	case l.Version != s.Facts.Good && !s.isFirstRun(l):
		return ByDeploy // The server's first run was cancelled, so only a new launch can settle.
	}
	return ""
}

func (s State) endCause(l Launch) Cause { return cmp.Or(s.Config.StopFor, s.swapCause(l)) }

// mustEnd returns why the current server must stop before another may start: a
// forced stop or a hold. Otherwise it returns "".
func (m *machine) mustEnd() Cause {
	if m.Config.StopFor != "" || m.stoppingForHold() {
		return m.endCause(m.Launch)
	}
	return ""
}

// mustNotStart returns why a server that is starting is no longer wanted, or "" if it is still
// wanted. The good version goes on starting for as long as the target may not start.
func (m *machine) mustNotStart(l Launch) Cause {
	switch {
	case m.Config.StopFor == "" && m.isFirstRun(l) && m.isTryingTarget():
		return ""
	case l.Version != m.Facts.Good || !m.rollout().Permits(l.Version):
		return cmp.Or(m.endCause(l), ByFallback)
	case m.Config.StopFor != "" || m.targetMayStart() || l.outdated:
		return m.endCause(l)
	}
	return ""
}

// swapTo decides whether v would replace what runs now by a hold or by an overlap.
func (m *machine) swapTo(v rollout.Version) rollout.Swap {
	plan, good := m.planOf(v), m.Facts.Good
	mayConflict := func(running rollout.Version) bool {
		return running.Release != v.Release && (m.crossesHold(running, v) || running != good && m.Facts.Swap.Mode == rollout.Hold)
	}
	usesThePort := func(l Launch) bool {
		isTheNewServer := (l.ID == m.Launch.ID || l.ID == m.Next.ID) && l.Version == v && m.swapCause(l) == ""
		return !isTheNewServer && m.planOf(l.Version).Port == plan.Port
	}
	releaseNeedsHold := plan.Holds || m.holdsForData(v) || m.crossesHold(good, v)
	switch {
	case releaseNeedsHold || m.rollout().ActiveMarker() != nil || slices.ContainsFunc(m.Running(), mayConflict):
		return rollout.Swap{Mode: rollout.Hold}
	case plan.Port != 0 && slices.ContainsFunc(m.Servers(), usesThePort):
		return rollout.Swap{Mode: rollout.Hold, Declined: rollout.FixedPort}
	case plan.NoListener:
		return rollout.Swap{Mode: rollout.Hold, Declined: rollout.NoListener}
	}
	return rollout.Swap{Mode: rollout.Overlap}
}

// holdsForData reports whether the instance's files rule out an overlap to v. Files matter only until the swap
// has begun: an overlap continues even if the first file is written in the middle of it.
func (m *machine) holdsForData(v rollout.Version) bool {
	runs := func(l Launch) bool { return l.up() && l.Version == v && !l.outdated }
	begun := v == m.Target && m.isTryingTarget() || runs(m.Next) || runs(m.Launch) && m.swapCause(m.Launch) == ""
	older, newer := min(v.Release, m.Facts.Good.Release), max(v.Release, m.Facts.Good.Release)
	crosses := older != 0 && m.planOf(rollout.Version{Release: newer}).LastDataHold > older // A release in between may have added a migration.
	return m.HasData && (m.planOf(v).HoldsForData || crosses) && !begun
}

// crossesHold reports whether a change between a and b passes a release that requires a hold. That
// is any such release after the older of the two, up to and including the newer.
func (m *machine) crossesHold(a, b rollout.Version) bool {
	if a.Release > b.Release {
		a, b = b, a
	}
	return a.Release != 0 && m.planOf(b).LastHold > a.Release
}

// stoppingForHold reports whether a hold is in its first half: the target may start,
// but old launches still use the data directory and must stop first.
func (m *machine) stoppingForHold() bool {
	return m.targetMayStart() && m.oldLaunchesRemain() && (m.firstRunIsHold() || m.swapTo(m.Target).Mode == rollout.Hold)
}

func (m *machine) firstRunIsHold() bool {
	return m.isTryingTarget() && m.Facts.Swap.Mode == rollout.Hold
}

func (m *machine) oldLaunchesRemain() bool {
	return m.swapCause(m.Launch) != "" || len(m.Former) > 0 || slices.ContainsFunc(m.AuxLaunches, m.blocksHold)
}

// holdTimeout returns how long requests may wait for a hold swap, an undo or a
// migration. It returns zero if none of these is in progress.
func (m *machine) holdTimeout() time.Duration {
	swapping := m.Facts.Awake && (m.Launch.stop.cause.IsSwap() || m.Launch.Stage == Absent || m.Launch.Stage == Starting)
	if swapping || m.undo.Due || slices.ContainsFunc(m.AuxLaunches, m.isFirstRunMigration) {
		return m.planOf(m.Target).HoldTimeout
	}
	return 0
}

// startNext begins an overlap swap, if one is due.
func (m *machine) startNext() {
	why := m.swapCause(m.Launch)
	if why != "" && m.Launch.hasGate() && m.Next.Stage == Absent && m.targetMayStart() && !m.stoppingForHold() {
		m.Next = m.start(m.Target, Reason{Cause: why})
		m.Facts.Swap = rollout.Swap{Mode: rollout.Overlap}
	}
}

// reconcileNext discards the next server if it is no longer wanted. It also switches straight
// back to the standby if the standby runs the target, as after a rollback.
func (m *machine) reconcileNext() {
	if l := m.Next; l.Stage != Absent {
		if why := cmp.Or(m.endCause(l), m.mustNotStart(l)); why != "" {
			m.Next = Launch{}
			m.discard(l, why)
		}
	}
	if l := m.standby(); l != nil && l.Version == m.Target && m.Config.StopFor == "" && m.Launch.hasGate() {
		m.switchTo(m.takeStandby(), Reason{Cause: m.swapCause(m.Launch)})
	}
}

// switchTo gives the gate to a ready server. The old server drains and stops. But if the old server is good and
// the new one is on its first run, the old server first stays on standby until that run ends.
func (m *machine) switchTo(l Launch, why Reason) {
	old := m.Launch
	if old.ready() && m.isFirstRun(l) && m.settled() {
		old.Stage, old.stop.closedAt = Standby, m.Now
		m.Former = append(m.Former, old)
	} else if old.Stage != Absent {
		old.stop.closedAt = m.Now
		m.Former = append(m.Former, m.retired(old, why.Cause))
	}
	l.Stage, l.stop.closedAt = Serving, (time.Time{})
	if l.unreachable {
		l.Stage = Rechecking
	}
	m.Launch = l
	if m.isFirstRun(old) {
		m.cancelFirstRun()
	}
	m.takeGate(why)
	m.windowFrom = m.Now
	m.stepAgain() // The old server's requests are counted once it can get no more.
}
