package lifecycle

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestProjectStaysAwakeForItsServicesOwnReasons(t *testing.T) {
	w := awakeWorld(t)
	w.services = []ServiceReason{{Service: "web", Text: "a request is in flight"}}
	w.pass(2 * idle)
	w.expectPhase(PhaseAwake)
	check.Equal(t, "it can be evicted", w.state.Evictable(w.input()), false)

	w.services = []ServiceReason{{Service: "web", Until: w.now.Add(idle), Soft: true}}
	w.pass(idle / 2)
	w.expect()
	check.Equal(t, "it can be evicted in an idle window", w.state.Evictable(w.input()), true)
	w.services = nil // The service's idle window has been shortened.
	w.pass(servicePoll)
	w.expect("close if idle", "journal")
}

func TestServiceGivesItsProjectNoReasonThatTheProjectGaveIt(t *testing.T) {
	w := newWorld(t)
	reasons := func() int { return len(w.state.ReasonsForProject(w.input())) }
	w.configure(func(c *settings) { c.IsService, c.Dependents, c.Dependent = true, 1, "shop" })
	check.Equal(t, "while it starts", reasons(), 1)
	w.getReady()
	check.Equal(t, "when only the project needs it", reasons(), 0)

	w.now = w.now.Add(time.Second)
	w.visit()
	w.finishRequests()
	check.Equal(t, "after a visit", reasons(), 1)
	w.pass(idle)
	check.Equal(t, "after its idle window", reasons(), 0)

	w.configure(func(c *settings) { c.Dependents, c.Outsider = 2, "report" })
	check.Equal(t, "when an app outside needs it", reasons(), 1)
}

func TestVisitorWaitsThroughAServicesEarlyExitsUpToTheLimit(t *testing.T) {
	w := newWorld(t)
	w.visit()
	exitEarly := func() {
		w.probing = false
		w.step(Failed{Launch: w.ID, Detail: "exit 1", MayRetry: true})
		w.vanish()
	}
	for range maxEarlyExits {
		exitEarly()
		check.Equal(t, "requests that wait", w.traffic.Waiting, 1)
		check.Equal(t, "the reason for the next start", w.state.Launch.Why.Cause, ByRequest)
	}
	exitEarly()
	check.Equal(t, "requests that were refused", w.refused, 1)
}

func TestServiceIsDoneForGoodUntilItIsRestarted(t *testing.T) {
	w := awakeWorld(t)
	w.step(Completed{Launch: w.ID})
	check.Equal(t, "done for this wake", w.state.Facts.Completed.Release, 0)
	w.step(Completed{Launch: w.ID, ForGood: true})
	check.Equal(t, "what a shutdown keeps", w.state.Facts.Stopped().Completed, w.config.Version)
	w.order(OrderRestart)
	check.Equal(t, "after a restart", w.state.Facts.Completed.Release, 0)
}

func TestBriefServiceIsAOneShotUnlessItHasLastedUntilASleep(t *testing.T) {
	w := awakeWorld(t)
	w.configure(func(c *settings) { c.IsService, c.Holds = true, true })
	endsForGood := func() bool {
		w.step(Completed{Launch: w.ID, IsBrief: true})
		return w.state.Facts.Completed == w.config.Version
	}
	stopAndStart := func(order Order) {
		w.order(order)
		w.write(nil)
		w.vanish()
		w.order(OrderWake)
		w.getReady()
		w.write(nil)
	}
	stopAndStart(OrderSleep)
	check.Equal(t, "a worker that has slept", endsForGood(), false)
	stopAndStart(OrderRestart)
	check.Equal(t, "after a restart", endsForGood(), true)
	stopAndStart(OrderSleep)
	stopAndStart(OrderRestart)
	check.Equal(t, "a one-shot that has slept, and is restarted", endsForGood(), true)
}
