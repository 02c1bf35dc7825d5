package lifecycle

import (
	"cmp"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/human"
)

// Explain describes a reason to stay awake in a phrase. It returns "" if the reason has expired.
func (s State) Explain(r AwakeReason, in Input) string {
	left := human.Duration(max(r.Until.Sub(in.Now), 0))
	if r.Code == s.objection.Code {
		return fmt.Sprintf("%s ago, %s (it is asked again in %s)", human.Duration(in.Now.Sub(s.objectedAt)), s.objection.Detail, left)
	}
	if !r.Until.IsZero() && !r.Until.After(in.Now) {
		return ""
	}
	switch r.Code {
	case AwakeStarting:
		if s.Launch.Stage == Starting && !s.Launch.spawned {
			return fmt.Sprintf("%s waits to start: for its turn, for memory, or for its data or dependencies", s.Launch.Version.Release)
		}
		return fmt.Sprintf("%s has not passed its readiness check yet", s.Launch.Version.Release)
	case AwakeSwap:
		return "it is swapping: " + cmp.Or(s.Pending(in), "an old launch is draining")
	case AwakeInFlight:
		return human.Count(in.Traffic.InFlight, "request is", "requests are") + " in flight"
	case AwakeStreams:
		return human.Count(in.Traffic.Kept, "connection is", "connections are") + " open"
	case AwakeWaiting:
		return human.Count(in.Traffic.Waiting, "request is", "requests are") + " waiting"
	case AwakeSettling:
		if r.Until.IsZero() {
			return fmt.Sprintf("%s has not settled", s.Launch.Version.Release)
		}
		return fmt.Sprintf("%s settles in %s", s.Launch.Version.Release, left)
	case AwakeNeverSleeps:
		return `sleep.idle is "never"`
	case AwakeAutosleepOff:
		return "autosleep is off on this node"
	case AwakeJournal:
		return "the journal could not record a change: " + s.writes.err.Error()
	case AwakeIdleWindow:
		return fmt.Sprintf("%s of its %s idle window is left", left, human.Duration(s.IdleWindow(in)))
	case AwakeCancellingProof:
		return "its sleep was cancelled, and requests wait until it accepts work again"
	case AwakeTimerDue:
		return in.Timers.Describe(in.Now)
	case AwakeWorking:
		return fmt.Sprintf(`it is working: %s (sleep.working = "ignore" would let it sleep)`, r.Subject)
	case AwakeService:
		return r.Subject
	case AwakeVisited:
		return "it has had a visit lately"
	case AwakeScaling:
		return "a replica is starting or leaving"
	case AwakeNeeded:
		if r.Subject == "" {
			return fmt.Sprintf("it was needed just now, and waits %s to be needed again", left)
		}
		if others := s.Config.Dependents - 1; others > 0 {
			return fmt.Sprintf("%s and %s need it", r.Subject, human.Count(others, "other instance", "other instances"))
		}
		return r.Subject + " needs it"
	case AwakeStay:
		return fmt.Sprintf("schedule %s keeps it for another %s", r.Subject, left)
	case AwakeWarm:
		return fmt.Sprintf("its warm period ends in %s", left)
	case AwakeBusy:
		return fmt.Sprintf("its veto %s lasts another %s", r.Subject, left)
	default:
		return fmt.Sprintf("%s %s has been running for %s", r.Code, r.Subject, human.Duration(in.Now.Sub(r.Since)))
	}
}
