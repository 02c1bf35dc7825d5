package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
)

// AwakeReason is one reason why an instance is not asleep. The decision to sleep and the explanation
// that users see both come from [State.AwakeReasons], so the two cannot disagree.
type AwakeReason struct {
	Code    AwakeCode
	Until   time.Time // when the reason expires; zero if that is not known
	Subject string    // the timer, veto, task or work in question
	Since   time.Time // when the task started
}

// AwakeCode names a kind of [AwakeReason]. The API shows it in `awake_because`.
type AwakeCode string

// The kinds of reason to stay awake.
const (
	AwakeStarting        AwakeCode = "starting"
	AwakeSwap            AwakeCode = "swap"
	AwakeInFlight        AwakeCode = "in_flight"
	AwakeStreams         AwakeCode = "streams"
	AwakeWaiting         AwakeCode = "waiting"
	AwakeSettling        AwakeCode = "settling"
	AwakeNeverSleeps     AwakeCode = "never_sleeps"
	AwakeAutosleepOff    AwakeCode = "autosleep_off"
	AwakeJournal         AwakeCode = "journal_error"
	AwakeIdleWindow      AwakeCode = "idle_window"
	AwakeTimerDue        AwakeCode = "timer_due"
	AwakeStay            AwakeCode = "stay"
	AwakeWarm            AwakeCode = "warm"
	AwakeBusy            AwakeCode = "busy"
	AwakeJob             AwakeCode = "job"
	AwakeMigration       AwakeCode = "migration"
	AwakeNeeded          AwakeCode = "needed"
	AwakeScaling         AwakeCode = "scaling"
	AwakeExec            AwakeCode = "exec"
	AwakeIdleCommand     AwakeCode = "idle_command"
	AwakeNextDue         AwakeCode = "next_due"
	AwakeCancellingProof AwakeCode = "releasing"
	AwakeHandshake       AwakeCode = "handshake"
	AwakeWorking         AwakeCode = "working"
	AwakeService         AwakeCode = "service"
	AwakeVisited         AwakeCode = "visited"
)

// AwakeReasons returns everything that keeps the instance from sleeping. The
// instance sleeps once every reason has expired; see [State.SleepsAt].
func (s State) AwakeReasons(in Input) []AwakeReason {
	l := s.Launch
	if l.Stage == Absent && s.Facts.FirstRun != nil {
		return append([]AwakeReason{{Code: AwakeSwap}}, s.firmAwakeReasons(in)...)
	}
	if l.Stage == Absent || l.Stage == Stopping && !l.stop.cause.IsSwap() {
		return nil
	}
	var reasons []AwakeReason
	addIf := func(applies bool, r AwakeReason) {
		if applies {
			reasons = append(reasons, r)
		}
	}
	ready, plan := !l.ReadyAt.IsZero(), s.Plan()
	addIf(s.swapping() || len(s.Former) > 0 || l.Stage == Starting && s.Facts.Awake, AwakeReason{Code: AwakeSwap})
	addIf(l.Stage == Starting || l.Stage == Rechecking, AwakeReason{Code: AwakeStarting})
	addIf(ready && l.scaling, AwakeReason{Code: AwakeScaling})
	addIf(in.Now.Before(s.neededUntil) && s.Config.Dependents == 0, AwakeReason{Code: AwakeNeeded, Until: s.neededUntil})
	addIf(in.Traffic.InFlight > 0, AwakeReason{Code: AwakeInFlight})
	addIf(in.Traffic.Kept > 0, AwakeReason{Code: AwakeStreams})
	addIf(in.Traffic.Waiting > 0, AwakeReason{Code: AwakeWaiting})
	settling := AwakeReason{Code: AwakeSettling}
	if ready && !s.settled() {
		if s.isFirstRun(l) && s.settlesAt().After(in.Now) {
			settling.Until = s.settlesAt()
		}
		reasons = append(reasons, settling)
	}
	addIf(plan.NeverSleep, AwakeReason{Code: AwakeNeverSleeps})
	addIf(s.Config.AutosleepOff, AwakeReason{Code: AwakeAutosleepOff})
	addIf(in.Now.Before(s.writes.retryAt), AwakeReason{Code: AwakeJournal, Until: s.writes.retryAt})
	addIf(in.Now.Before(s.stay.Until), AwakeReason{Code: AwakeStay, Until: s.stay.Until, Subject: s.stay.Schedule})
	addIf(s.objection.Code != "", AwakeReason{Code: s.objection.Code, Until: s.asksAgainAt(in)})
	addIf(l.Stage == CancellingProof, AwakeReason{Code: AwakeCancellingProof})
	addIf(l.idle.work.found != "", AwakeReason{Code: AwakeWorking, Subject: l.idle.work.found})
	reasons = append(reasons, s.firmAwakeReasons(in)...)
	reasons = append(reasons, serviceReasons(in, func(r ServiceReason) bool { return !r.Firm && (!r.Soft || !s.isEvicted(in)) })...)
	if plan.NeverSleep || s.isEvicted(in) {
		return reasons
	}
	addIf(ready && s.hasIdleWindow(in), AwakeReason{Code: AwakeIdleWindow, Until: s.IdleSince(in).Add(s.IdleWindow(in))})
	// Sleeping shortly before a timer fires would only cost another start.
	dueSoon := !in.Timers.Due.IsZero() && !in.Timers.Due.After(lastExpiry(reasons, in.Now).Add(s.IdleWindow(in)))
	addIf(dueSoon, AwakeReason{Code: AwakeTimerDue, Subject: in.Timers.What})
	return reasons
}

// swapping reports whether the current server is being replaced, or is due to be.
func (s State) swapping() bool {
	return s.Launch.stop.cause.IsSwap() || s.swapCause(s.Launch) != "" || s.Next.Stage != Absent
}

// firmAwakeReasons returns the reasons that even an order to sleep does not override.
func (s State) firmAwakeReasons(in Input) (reasons []AwakeReason) {
	for _, aux := range s.AuxLaunches {
		if aux.isTask() {
			reasons = append(reasons, AwakeReason{Code: AwakeCode(aux.Role), Subject: aux.Name, Since: aux.StartedAt})
		}
	}
	for _, v := range s.Facts.Vetoes.InForce(in.Now) {
		reasons = append(reasons, AwakeReason{Code: AwakeBusy, Until: v.Until, Subject: v.Name})
	}
	if s.Config.Dependents > 0 {
		reasons = append(reasons, AwakeReason{Code: AwakeNeeded, Subject: string(s.Config.Dependent)})
	}
	reasons = append(reasons, serviceReasons(in, func(r ServiceReason) bool { return r.Firm })...)
	if in.Now.Before(in.Timers.WarmUntil) && !s.isEvicted(in) {
		reasons = append(reasons, AwakeReason{Code: AwakeWarm, Until: in.Timers.WarmUntil})
	}
	return reasons
}

// lastExpiry returns when the last of the reasons expires, or now if that is later.
func lastExpiry(reasons []AwakeReason, now time.Time) time.Time {
	for _, r := range reasons {
		if r.Until.After(now) {
			now = r.Until
		}
	}
	return now
}

// SleepsAt returns when the instance will try to sleep if nothing else happens. It returns false
// if no server is ready, or if some reason to stay awake has no known end.
func (s State) SleepsAt(in Input) (at time.Time, ok bool) {
	reasons := s.AwakeReasons(in)
	if s.Serving() == 0 || slices.ContainsFunc(reasons, func(r AwakeReason) bool { return r.Until.IsZero() }) {
		return time.Time{}, false
	}
	return lastExpiry(reasons, in.Now), true
}

// hasIdleWindow reports whether the idle window applies. It does not apply to a launch
// that only timers have used, which sleeps as soon as its work is done.
func (s State) hasIdleWindow(in Input) bool {
	return !s.windowFrom.IsZero() || !in.Traffic.LastVisit.Before(s.Launch.ReadyAt)
}

// IdleSince returns when the idle window began: at the end of the last visit,
// or at a later event that restarts the window.
func (s State) IdleSince(in Input) time.Time {
	return latest(in.Traffic.LastVisit, s.windowFrom, s.Launch.ReadyAt)
}

// Timers summarises an instance's timers and warm periods. Its times are wall-clock times.
type Timers struct {
	Due       time.Time // when the earliest armed timer fires; zero if there is none
	What      string    // a name for that timer, such as "schedule sweep"
	WarmUntil time.Time // the end of the present warm period; zero outside one
}

// Describe says when the earliest timer is due.
func (t Timers) Describe(now time.Time) string {
	if t.Due.After(now) {
		return fmt.Sprintf("%s is due in %s", t.What, human.Duration(t.Due.Sub(now)))
	}
	return fmt.Sprintf("%s came due %s ago", t.What, human.Duration(now.Sub(t.Due)))
}
