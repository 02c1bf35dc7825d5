package lifecycle

import (
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Pending describes what the instance has yet to do before it has settled on its target, or
// sleeps with the target installed. It returns "" if nothing is pending.
func (s State) Pending(in Input) string {
	l, target := s.Launch, s.Target.Release
	switch {
	case s.Config.StopFor != "" || s.IsDown():
		return ""
	case s.undo.Due:
		return "restoring its data, if that is safe"
	case s.firstRun.awaitsSlot:
		return "waiting for its turn"
	case s.firstRun.checking != 0:
		return fmt.Sprintf("checking the files of %s", s.firstRun.checking)
	case s.Facts.FirstRun == nil && s.swapCause(l) != "" && s.writes.err != nil:
		return fmt.Sprintf("waiting for the journal: %v", s.writes.err)
	case slices.ContainsFunc(s.AuxLaunches, s.isFirstRunMigration):
		return fmt.Sprintf("migrating to %s", target)
	case s.Next.Stage != Absent && target == l.Version.Release:
		return fmt.Sprintf("starting %s again beside its old server", target)
	case s.Next.Stage != Absent:
		return fmt.Sprintf("starting %s beside %s", target, l.Version.Release)
	case l.stop.cause.IsSwap() && l.Stage == Draining && l.stop.runs == runsAwaited:
		return fmt.Sprintf("letting the runs of %s end while requests wait", l.Version.Release)
	case l.stop.cause.IsSwap():
		return fmt.Sprintf("stopping %s while requests wait", l.Version.Release)
	case l.up() && s.swapCause(l) != "":
		return fmt.Sprintf("still serving %s", l.Version.Release)
	case l.ready() && s.isFirstRun(l):
		return fmt.Sprintf("serving %s and settling", target)
	case s.Active() && !l.ready() && !s.isPlainWake():
		if l.Stage == Stopping {
			return fmt.Sprintf("stopping %s", l.Version.Release)
		}
		return fmt.Sprintf("starting %s", target)
	}
	for _, former := range s.Former {
		if !slices.Contains(in.Busy, former.ID) {
			return fmt.Sprintf("stopping %s", former.Version.Release)
		}
	}
	return ""
}

// isPlainWake reports whether a start would only wake the good version, with no deploy or swap involved.
func (s State) isPlainWake() bool {
	forSwap := s.Facts.Awake || s.orders.wake == ByDeploy || s.demand.Cause.IsSwap() || s.Launch.Why.Cause.IsSwap()
	return s.Target == s.Facts.Good && !forSwap
}

// Rollout returns a [rollout.Decision] for asking which releases the instance may
// run. The Decision works on copies, so changes to it are lost.
func (s State) Rollout(in Input) rollout.Decision {
	return rollout.Decision{AppRollout: &in.AppRollout, InstanceState: &s.Facts.InstanceState, Offer: s.Config.Offer}
}

// Offered returns the version that users ask the instance to run. See [rollout.Decision.Offered].
func (s State) Offered() rollout.Version {
	return rollout.Decision{InstanceState: &s.Facts.InstanceState, Offer: s.Config.Offer}.Offered()
}
