package supervisor_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestInstanceStaysAwakeForItsSchedulesStay(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		long := n.Sleeper("long", fakenode.Sweep(fakenode.Rarely, `path = "/tick"`, `stay = "1h"`))
		n.Run("schedule", "run", long.Name, "sweep")
		check.Contains(t, long.AwaitReason(lifecycle.AwakeStay), "sweep")

		short := n.Sleeper("short", fakenode.Sweep(fakenode.Rarely, `path = "/tick"`, `stay = "1m"`))
		start := time.Now()
		n.Run("schedule", "run", short.Name, "sweep")
		check.Near(t, "stay", short.AwaitEvent(lifecycle.Slept, 2).At.Sub(start), time.Minute)
		long.AssertLife("start signal exit start")
	})
}

func TestTimerDueWithinTheIdleWindowKeepsItAwake(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", `sleep.idle = "1h"`)
		c := a.Caller()
		a.Order("sleep")
		c.SetOnce("far", time.Now().Add(3*time.Hour), "/tick")
		c.SetOnce("soon", time.Now().Add(30*time.Minute), "/tick")
		c.SetOnce("now", time.Now(), "/tick")
		a.AwaitEvent(lifecycle.Ticked, 1)
		check.Contains(t, a.AwaitReason(lifecycle.AwakeTimerDue), "soon")
		check.Contains(t, a.Order("why"), "soon is due in")
		check.Equal(t, "holds", a.AwakeBecause(), []lifecycle.AwakeCode{lifecycle.AwakeTimerDue})

		c.Expect(http.StatusNoContent, http.MethodDelete, "/schedule/soon", "")
		a.AwaitPhase(lifecycle.PhaseAsleep)
		check.Contains(t, a.Order("why"), "far")
	})
}

func TestOnlyATickThatGetsAServerErrorIsTriedAgain(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		c, start := a.Caller(), time.Now().Truncate(time.Millisecond)
		for i, test := range []struct{ code, outcome string }{{"204", "done"}, {"302", "refused"}, {"404", "refused"}, {"500", "failed"}} {
			c.SetOnce("gets-"+test.code, start, "/tick?code="+test.code)
			check.Contains(t, a.AwaitEvent(lifecycle.Ticked, i+1).Detail, test.outcome, "answered "+test.code)
		}
		left := a.Timers()
		if len(left) != 1 || len(left[0].Runs) == 0 {
			t.Fatalf("got %+v; want only the timer that failed, with its run", left)
		}
		check.Equal(t, "name", left[0].Name, "gets-500")
		check.Equal(t, "attempts", left[0].Attempts, len(left[0].Runs))
		check.Equal(t, "outcome", left[0].Runs[0].Outcome, journal.Failed)
		check.Equal(t, "last status", left[0].LastStatus, new(500))
		check.Equal(t, "the next attempt waits a minute", left[0].NextAt.Sub(start) >= time.Minute, true)
	})
}

func TestInstanceIsAwakeInItsWarmPeriodAndNoOther(t *testing.T) {
	window := func(from, until time.Duration) string {
		now := time.Now().UTC()
		return fmt.Sprintf(`sleep.warm = ["%s-%s"]`, now.Add(from).Format("15:04"), now.Add(until).Format("15:04"))
	}
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		warm := n.Deploy("warm", `sleep.idle = "100ms"`, window(-time.Hour, time.Hour))
		cold := n.Deploy("cold", `sleep.idle = "100ms"`, window(time.Hour, 2*time.Hour))
		cold.AwaitPhase(lifecycle.PhaseAsleep)
		warm.AwaitReason(lifecycle.AwakeWarm)
		check.Contains(t, n.Exits(1, "sleep", warm.Name), "warm period")
		n.Stop()
		n.Start()
		warm.Await("start", 2)
		cold.AssertLife("start signal exit")
	})
}

func TestStartWithNoTrafficEndsInSleep(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog", `sleep.idle = "1m"`)
		assertSleepsAWindowAfter := func(start time.Time) {
			t.Helper()
			a.AwaitPhase(lifecycle.PhaseAsleep)
			last := a.LastEvent()
			check.Equal(t, "last event", last.Kind, lifecycle.Slept)
			check.Near(t, "time before the sleep", last.At.Sub(start), time.Minute)
		}
		a.TurnOn("unready")
		a.Deploy("--detach")
		a.Await("listen", 1)
		time.Sleep(time.Second)
		ready := time.Now()
		a.TurnOff("unready")
		assertSleepsAWindowAfter(ready)
		woken := time.Now()
		a.Order("wake")
		assertSleepsAWindowAfter(woken)

		var causes []lifecycle.Cause
		for _, e := range a.Events() {
			causes = append(causes, e.Cause)
		}
		check.Equal(t, "causes", causes, []lifecycle.Cause{"deploy", "idle", "manual", "idle"})
	})
}

func TestNothingSleepsBeforeItsReleaseHasSettled(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog", `sleep.idle = "100ms"`, `deploy.settle = "1h"`)
		a.Deploy("--detach")
		fakenode.Eventually(t, "only settling holds it", func() bool { return slices.Equal(a.AwakeBecause(), []lifecycle.AwakeCode{"settling"}) })
		check.Contains(t, n.Exits(1, "sleep", "blog"), "left to settle")
		a.AssertHistory("wake")
	})
}

func TestIgnoredRequestDoesNotHideAFailedStartOrAStop(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog", `sleep.ignore = [{ path = "/healthz" }]`)
		a.TurnOn("fail")
		a.Node.Exits(1, "wake", "blog")
		fakenode.Answered(t, a.Get("/healthz"), http.StatusServiceUnavailable, "wake-failed")
		a.Order("stop")
		fakenode.Answered(t, a.Get("/healthz"), http.StatusServiceUnavailable, "stopped")
	})
}

func TestAutosleepOffSuspendsSleepAlsoAcrossARestart(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Run("autosleep", "off")
		n.Stop()
		n.Start()
		a := n.Deploy("blog", `sleep.idle = "1m"`)
		fakenode.Eventually(t, "only the setting holds it", func() bool { return slices.Equal(a.AwakeBecause(), []lifecycle.AwakeCode{"autosleep_off"}) })
		a.Order("sleep")
		a.Visit("/")
		a.AssertHistory("wake sleep wake")
		n.Run("autosleep", "on")
		a.AwaitPhase(lifecycle.PhaseAsleep)
	})
}

func TestAutosleepOffWithWakeLeavesWakingToCommands(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog")
		check.Equal(t, "output", n.Run("autosleep", "off", "--wake"), "automatic sleep is off, and automatic wake is off\n")
		fakenode.Answered(t, a.Get("/"), http.StatusServiceUnavailable, "wake-off")
		a.AssertHistory("wake sleep")
		a.Order("wake")
		a.Visit("/")
		a.Order("sleep")
		n.Run("autosleep", "on")
		a.Visit("/")
	})
}

func TestAppThatNeverSleepsStartsWithTheNodeAndAfterACrash(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("bot", `sleep.idle = "never"`)
		n.Stop()
		n.Start()
		a.AwaitPhase(lifecycle.PhaseAwake)
		a.Post("/crash", "once")
		fakenode.Eventually(t, "it is back", func() bool { return a.History() == "wake stop wake crash wake" })
		check.Equal(t, "cause", a.LastEvent().Cause, lifecycle.ByAlwaysOn)
		check.Equal(t, "holds", a.AwakeBecause(), []lifecycle.AwakeCode{"never_sleeps"})
	})
}
