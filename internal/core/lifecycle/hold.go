package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
)

// Hold is one reason why an instance is not asleep. The decision to sleep and
// the explanation given to users come from the same list.
type Hold struct {
	Code    HoldCode
	Until   time.Time // when it ends by itself; zero if that is not known
	Subject string    // which timer, veto, task or work
	Since   time.Time // of a task
}

// HoldCode names a kind of hold in `awake_because`.
type HoldCode string

// The kinds of hold.
const (
	HoldStarting     HoldCode = "starting"
	HoldSwap         HoldCode = "swap"
	HoldInFlight     HoldCode = "in_flight"
	HoldWaiting      HoldCode = "waiting"
	HoldSettling     HoldCode = "settling"
	HoldNeverSleeps  HoldCode = "never_sleeps"
	HoldAutosleepOff HoldCode = "autosleep_off"
	HoldJournal      HoldCode = "journal_error"
	HoldIdleWindow   HoldCode = "idle_window"
	HoldTimerDue     HoldCode = "timer_due"
	HoldStay         HoldCode = "stay"
	HoldWarm         HoldCode = "warm"
	HoldBusy         HoldCode = "busy"
	HoldJob          HoldCode = "job"
	HoldMigration    HoldCode = "migration"
	HoldNeeded       HoldCode = "needed"
	HoldScaling      HoldCode = "scaling"
	HoldExec         HoldCode = "exec"
	HoldIdleCommand  HoldCode = "idle_command"
	HoldNextDue      HoldCode = "next_due"
	HoldReleasing    HoldCode = "releasing"
	HoldHandshake    HoldCode = "handshake"
	HoldWorking      HoldCode = "working"
)

// Holds returns everything that keeps the instance from sleeping.
func (s State) Holds(in Input) []Hold {
	l := s.Launch
	if l.Stage == Absent && s.Facts.Intent != nil {
		return append([]Hold{{Code: HoldSwap}}, s.firmHolds(in)...)
	}
	if l.Stage == Absent || l.Stage == Stopping && !l.ending.IsSwap() {
		return nil
	}
	var holds []Hold
	hold := func(applies bool, h Hold) {
		if applies {
			holds = append(holds, h)
		}
	}
	ready, plan := !l.ReadyAt.IsZero(), s.Plan()
	hold(s.swapping() || len(s.Former) > 0 || l.Stage == Starting && s.Facts.Awake, Hold{Code: HoldSwap})
	hold(l.Stage == Starting || l.Stage == Rechecking, Hold{Code: HoldStarting})
	hold(ready && l.scaling, Hold{Code: HoldScaling})
	hold(in.Now.Before(s.neededUntil) && s.Config.Needers == 0, Hold{Code: HoldNeeded, Until: s.neededUntil})
	hold(in.Traffic.InFlight > 0, Hold{Code: HoldInFlight})
	hold(in.Traffic.Waiting > 0, Hold{Code: HoldWaiting})
	settling := Hold{Code: HoldSettling}
	if ready && !s.settled() {
		if s.onTrial(l) && s.settlesAt().After(in.Now) {
			settling.Until = s.settlesAt()
		}
		holds = append(holds, settling)
	}
	hold(plan.NeverSleep, Hold{Code: HoldNeverSleeps})
	hold(s.Config.AutosleepOff, Hold{Code: HoldAutosleepOff})
	hold(in.Now.Before(s.writes.again), Hold{Code: HoldJournal, Until: s.writes.again})
	hold(in.Now.Before(s.stay.Until), Hold{Code: HoldStay, Until: s.stay.Until, Subject: s.stay.Schedule})
	hold(s.objection.Code != "", Hold{Code: s.objection.Code, Until: s.askAgainAt})
	hold(l.Stage == Releasing, Hold{Code: HoldReleasing})
	hold(l.work.found != "", Hold{Code: HoldWorking, Subject: l.work.found})
	holds = append(holds, s.firmHolds(in)...)
	if plan.NeverSleep || s.isEvicted(in) {
		return holds
	}
	hold(ready && s.hasIdleWindow(in), Hold{Code: HoldIdleWindow, Until: s.IdleSince(in).Add(plan.Idle)})
	// Sleeping just before a timer would only add a start.
	dueSoon := !in.Timers.Due.IsZero() && !in.Timers.Due.After(lastOf(holds, in.Now).Add(plan.Idle))
	hold(dueSoon, Hold{Code: HoldTimerDue, Subject: in.Timers.What})
	return holds
}

// swapping reports whether the current launch is being replaced, or is to be.
func (s State) swapping() bool {
	return s.Launch.ending.IsSwap() || s.swapCause(s.Launch) != "" || s.Next.Stage != Absent
}

// firmHolds returns the holds that even an order to sleep does not override.
func (s State) firmHolds(in Input) (holds []Hold) {
	for _, side := range s.Sides {
		if side.isTask() {
			holds = append(holds, Hold{Code: HoldCode(side.Role), Subject: side.Name, Since: side.StartedAt})
		}
	}
	for _, v := range s.Facts.Vetoes.InForce(in.Now) {
		holds = append(holds, Hold{Code: HoldBusy, Until: v.Until, Subject: v.Name})
	}
	if s.Config.Needers > 0 {
		holds = append(holds, Hold{Code: HoldNeeded, Subject: string(s.Config.Needer)})
	}
	if in.Now.Before(in.Timers.WarmUntil) && !s.isEvicted(in) {
		holds = append(holds, Hold{Code: HoldWarm, Until: in.Timers.WarmUntil})
	}
	return holds
}

// lastOf returns when the last of the holds ends, or now if that is later.
func lastOf(holds []Hold, now time.Time) time.Time {
	for _, h := range holds {
		if h.Until.After(now) {
			now = h.Until
		}
	}
	return now
}

// SleepsAt returns when the instance will try to sleep if nothing else happens,
// and false if that is not known.
func (s State) SleepsAt(in Input) (at time.Time, ok bool) {
	holds := s.Holds(in)
	if s.Serving() == 0 || slices.ContainsFunc(holds, func(h Hold) bool { return h.Until.IsZero() }) {
		return time.Time{}, false
	}
	return lastOf(holds, in.Now), true
}

// hasIdleWindow is false for a launch that only timers have used.
func (s State) hasIdleWindow(in Input) bool {
	return !s.windowFrom.IsZero() || !in.Traffic.LastVisit.Before(s.Launch.ReadyAt)
}

// IdleSince returns since when the instance has had no visitor, as far as is known.
func (s State) IdleSince(in Input) time.Time {
	return slices.MaxFunc([]time.Time{in.Traffic.LastVisit, s.windowFrom, s.Launch.ReadyAt}, time.Time.Compare)
}

// Timers is what the clock has in store for an instance. Its times are the wall clock's.
type Timers struct {
	Due       time.Time // of the earliest armed timer; zero if there is none
	What      string    // that timer, such as "schedule sweep"
	WarmUntil time.Time // the end of the present warm period; zero outside one
}

// Describe says when the earliest timer is due.
func (t Timers) Describe(now time.Time) string {
	if t.Due.After(now) {
		return fmt.Sprintf("%s is due in %s", t.What, human.Duration(t.Due.Sub(now)))
	}
	return fmt.Sprintf("%s came due %s ago", t.What, human.Duration(now.Sub(t.Due)))
}
