package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/human"
)

// Hold is one reason why an instance is not asleep. The decision to sleep and
// the explanation given to users come from the same list.
type Hold struct {
	Code    HoldCode
	Until   time.Time // when it ends by itself; zero if that is not known
	Subject string    // which timer, veto or task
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
	HoldExec         HoldCode = "exec"
	HoldIdleCommand  HoldCode = "idle_command"
	HoldNextDue      HoldCode = "next_due"
	HoldReleasing    HoldCode = "releasing"
	HoldHandshake    HoldCode = "handshake"
)

// Holds returns everything that keeps the instance from sleeping.
func (s State) Holds(in Input) []Hold {
	l := s.Launch
	if l.Stage == Absent || l.Stage == Stopping && !l.ending.isSwap() {
		return nil
	}
	var holds []Hold
	hold := func(applies bool, h Hold) {
		if applies {
			holds = append(holds, h)
		}
	}
	ready := !l.ReadyAt.IsZero()
	hold(l.ending.isSwap() || l.Version != s.Config.Version || l.Stage == Starting && s.Facts.Awake, Hold{Code: HoldSwap})
	hold(l.Stage == Starting || l.Stage == Rechecking, Hold{Code: HoldStarting})
	hold(in.Traffic.InFlight > 0, Hold{Code: HoldInFlight})
	hold(in.Traffic.Waiting > 0, Hold{Code: HoldWaiting})
	hold(ready && !s.settled(), Hold{Code: HoldSettling, Until: s.settlesAt()})
	hold(s.Config.NeverSleep, Hold{Code: HoldNeverSleeps})
	hold(s.Config.AutosleepOff, Hold{Code: HoldAutosleepOff})
	hold(s.writeError != "" && in.Now.Before(s.writeAgain), Hold{Code: HoldJournal, Until: s.writeAgain})
	hold(in.Now.Before(s.stay.Until), Hold{Code: HoldStay, Until: s.stay.Until, Subject: s.stay.Schedule})
	hold(s.objection.Code != "", Hold{Code: s.objection.Code, Until: s.askAgainAt})
	hold(l.Stage == Releasing, Hold{Code: HoldReleasing})
	holds = append(holds, s.firmHolds(in)...)
	if s.Config.NeverSleep {
		return holds
	}
	hold(ready && s.hasIdleWindow(in), Hold{Code: HoldIdleWindow, Until: s.IdleSince(in).Add(s.Config.Idle)})
	// Sleeping just before a timer would only add a start.
	dueSoon := !in.Timers.Due.IsZero() && !in.Timers.Due.After(lastOf(holds, in.Now).Add(s.Config.Idle))
	hold(dueSoon, Hold{Code: HoldTimerDue, Subject: in.Timers.What})
	return holds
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
	if in.Now.Before(in.Timers.WarmUntil) {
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

// Explain describes a hold in a phrase. It returns "" for one that has ended.
func (s State) Explain(h Hold, in Input) string {
	left := human.Duration(max(h.Until.Sub(in.Now), 0))
	if h.Code == s.objection.Code {
		return fmt.Sprintf("%s ago, %s (it is asked again in %s)", human.Duration(in.Now.Sub(s.objectedAt)), s.objection.Detail, left)
	}
	if !h.Until.IsZero() && !h.Until.After(in.Now) {
		return ""
	}
	switch h.Code {
	case HoldStarting:
		return fmt.Sprintf("%s has not passed its readiness check yet", s.Launch.Version.Release)
	case HoldSwap:
		return fmt.Sprintf("it is swapping to a new launch of %s", s.Config.Version.Release)
	case HoldInFlight:
		return human.Count(in.Traffic.InFlight, "request is", "requests are") + " in flight"
	case HoldWaiting:
		return human.Count(in.Traffic.Waiting, "request is", "requests are") + " waiting"
	case HoldSettling:
		return fmt.Sprintf("%s settles in %s", s.Launch.Version.Release, left)
	case HoldNeverSleeps:
		return `sleep.idle is "never"`
	case HoldAutosleepOff:
		return "autosleep is off on this node"
	case HoldJournal:
		return "the journal could not record a stop: " + s.writeError
	case HoldIdleWindow:
		return fmt.Sprintf("%s of its %s idle window is left", left, human.Duration(s.Config.Idle))
	case HoldReleasing:
		return "its sleep was called off, and requests wait until it admits work again"
	case HoldTimerDue:
		return in.Timers.Describe(in.Now)
	case HoldStay:
		return fmt.Sprintf("schedule %s keeps it for another %s", h.Subject, left)
	case HoldWarm:
		return fmt.Sprintf("its warm period ends in %s", left)
	case HoldBusy:
		return fmt.Sprintf("its veto %s lasts another %s", h.Subject, left)
	default:
		return fmt.Sprintf("%s %s has been running for %s", h.Code, h.Subject, human.Duration(in.Now.Sub(h.Since)))
	}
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
