package supervisor_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestRequestDuringASlowExitWaitsForTheNextLaunch(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog", `sleep.idle = "100ms"`, `stop.grace = "10m"`)
		a.TurnOn("linger")
		a.Deploy("--detach") // A watch that found the launch stopping would wait for it to exit.
		old := a.Await("signal", 1)
		visit := a.BeginVisit("/deliver")
		a.AwaitWaiting(1)
		a.AssertLife("start signal")

		a.TurnOff("linger")
		check.Equal(t, "served by the old launch", fakenode.Served(t, visit()).PID() == old.PID, false)
		a.AwaitPhase(lifecycle.PhaseAsleep)
		a.AssertLife("start signal exit start signal exit")
		check.Equal(t, "deliveries", a.Count("delivery"), 1)
	})
}

func TestStartThatTimesOutIsRemovedAndALaterOneServes(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog", `ready.timeout = "3s"`)
		a.TurnOn("deaf")
		a.Deploy("--no-wake")
		began := time.Now()
		fakenode.Answered(t, a.Get("/"), http.StatusServiceUnavailable, "wake-timeout")
		check.Near(t, "wait", time.Since(began), 3*time.Second)
		fakenode.Eventually(t, "the slow process is gone", func() bool { return n.PIDs() == nil })
		check.Contains(t, a.Order("why"), "not ready after 3s")

		a.TurnOff("deaf")
		fakenode.Eventually(t, "a later request is served", func() bool { return a.Get("/").IsServed() })
	})
}

func TestVisitorWhoWaitsTooLongIsRefusedWhileTheWakeGoesOn(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog", `wake.max_wait = "200ms"`)
		a.TurnOn("unready")
		fakenode.Answered(t, a.Post("/deliver", "late"), http.StatusServiceUnavailable, "wake-timeout")
		check.Equal(t, "phase", a.Status().Phase, lifecycle.PhaseWaking)
		a.TurnOff("unready")
		a.AwaitPhase(lifecycle.PhaseAwake)
		a.AssertHistory("wake sleep wake")
		check.Equal(t, "deliveries", a.Count("delivery"), 0)
	})
}
