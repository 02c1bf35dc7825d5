package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestBusyVeto(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	c := a.caller()
	c.expect(http.StatusNoContent, http.MethodPut, "/busy/export", `{"ttl": "1h"}`)
	check.Contains(t, a.refusesSleep(), "export")
	check.Contains(t, a.order("why"), "veto export")

	n.kill()
	n.start()
	check.Contains(t, a.awaitAwakeFor(lifecycle.AwakeBusy), "export")
	check.Contains(t, a.refusesSleep(), "export")
	c.expect(http.StatusNoContent, http.MethodDelete, "/busy/export", "")
	a.order("sleep")
	a.assertLife("start signal exit")
}

func TestBusyVetoEndsWithItsTimeOrItsLaunch(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", `sleep.idle = "100ms"`)
	c := a.caller()
	finish := a.beginSlow("text/plain")
	start := time.Now()
	c.expect(http.StatusNoContent, http.MethodPut, "/busy/export", `{"ttl": "800ms"}`)
	a.turnOff("hold")
	finish()
	a.awaitPhase(lifecycle.PhaseAsleep)
	atLeast(t, "veto", time.Since(start), 800*time.Millisecond)

	finish = a.beginSlow("text/plain")
	c.expect(http.StatusNoContent, http.MethodPut, "/busy/export", `{"ttl": "1h"}`)
	a.turnOff("hold")
	finish()
	a.order("restart")
	a.awaitPhase(lifecycle.PhaseAsleep)
}

func TestIdleCommand(t *testing.T) {
	t.Parallel()
	a := startNode(t).app("blog", `sleep.idle = "100ms"`, "sleep.idle_command = "+testAppAs("job"))
	a.turnOn("job-fail")
	a.deploy()
	check.Contains(t, a.awaitAwakeFor(lifecycle.AwakeIdleCommand), "sleep.idle_command", "status 7")
	a.visit("/")
	a.assertLife("start")
	a.turnOff("job-fail")
	a.awaitPhase(lifecycle.PhaseAsleep)
}

func TestNextDue(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", `sleep.next_due = "/due"`)
	c := a.caller()
	check.Contains(t, a.refusesSleep(), "answered 500")
	check.Contains(t, a.awaitAwakeFor(lifecycle.AwakeNextDue), "/due")
	check.Equal(t, "authorization", a.await("due", 1).detail, "Bearer "+c.token)
	a.set("due", `{}`)
	check.Contains(t, a.refusesSleep(), "UNIX_SECONDS")
	a.assertLife("start")

	due := time.Now().Add(2 * time.Hour).Truncate(time.Second)
	a.set("due", fmt.Sprintf(`{"due": %d}`, due.Unix()))
	a.order("sleep")
	a.assertAlarm(due)

	a.visit("/")
	a.set("due", `{"due": 0}`)
	a.order("sleep")
	check.Equal(t, "timers", len(a.timers()), 0)
}

func TestNextDueWakes(t *testing.T) {
	t.Parallel()
	a := startNode(t).app("blog", `sleep.next_due = "/due"`, `sleep.idle = "100ms"`)
	a.set("due", "3s")
	a.deploy()
	check.Equal(t, "cause", a.awaitEvent(lifecycle.Woke, 2).Cause, lifecycle.ByTimer)
	check.Lacks(t, a.history(), "tick")
}
