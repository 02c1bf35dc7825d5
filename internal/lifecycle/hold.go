package lifecycle

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/human"
)

// Hold is one reason why an instance is not asleep. The decision to sleep and
// the explanation given to users come from the same list.
type Hold struct {
	Code  HoldCode
	Until time.Time // when it ends by itself; zero if that is not known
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
)

// Holds returns everything that keeps the instance from sleeping.
func (s State) Holds(in Input) []Hold {
	l := s.Launch
	swapping := l.ending.isSwap() || l.Version != s.Config.Version || l.Stage == Starting && s.Facts.Awake
	if l.Stage == Absent || l.Stage == Stopping && !l.ending.isSwap() {
		return nil
	}
	var holds []Hold
	hold := func(applies bool, code HoldCode, until time.Time) {
		if applies {
			holds = append(holds, Hold{Code: code, Until: until})
		}
	}
	var indefinite time.Time
	ready := !l.ReadyAt.IsZero()
	hold(swapping, HoldSwap, indefinite)
	hold(l.Stage == Starting || l.Stage == Rechecking, HoldStarting, indefinite)
	hold(in.Traffic.InFlight > 0, HoldInFlight, indefinite)
	hold(in.Traffic.Waiting > 0, HoldWaiting, indefinite)
	hold(ready && !s.settled(), HoldSettling, s.settlesAt())
	hold(s.Config.NeverSleep, HoldNeverSleeps, indefinite)
	hold(s.Config.AutosleepOff, HoldAutosleepOff, indefinite)
	hold(s.writeError != "" && in.Now.Before(s.writeAgain), HoldJournal, s.writeAgain)
	hold(ready && !s.Config.NeverSleep, HoldIdleWindow, s.IdleSince(in).Add(s.Config.Idle))
	return holds
}

// SleepsAt returns when the instance will sleep if nothing else happens, and
// false if that is not known.
func (s State) SleepsAt(in Input) (at time.Time, ok bool) {
	for _, h := range s.Holds(in) {
		if h.Until.IsZero() {
			return time.Time{}, false
		}
		if h.Until.After(at) {
			at = h.Until
		}
	}
	return at, !at.IsZero()
}

// IdleSince returns when the present idle window began.
func (s State) IdleSince(in Input) time.Time {
	if in.Traffic.LastVisit.After(s.windowFrom) {
		return in.Traffic.LastVisit
	}
	return s.windowFrom
}

// Explain describes a hold in a phrase.
func (s State) Explain(h Hold, in Input) string {
	left := max(h.Until.Sub(in.Now), 0)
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
		return fmt.Sprintf("%s settles in %s", s.Launch.Version.Release, human.Duration(left))
	case HoldNeverSleeps:
		return `sleep.idle is "never"`
	case HoldAutosleepOff:
		return "autosleep is off on this node"
	case HoldJournal:
		return "the journal could not record a stop: " + s.writeError
	case HoldIdleWindow:
		return fmt.Sprintf("%s of its %s idle window is left", human.Duration(left), human.Duration(s.Config.Idle))
	}
	return string(h.Code)
}
