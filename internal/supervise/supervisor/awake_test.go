package supervisor_test

import (
	"fmt"
	"net/http"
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
		check.Equal(t, "stay", short.AwaitEvent(lifecycle.Slept, 2).At.Sub(start).Truncate(time.Second), time.Minute)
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
