package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/journal"
)

func TestTickWakesASleeperThatSleepsAgain(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	a := n.deploy("blog", `sleep.idle = "24h"`, sweep(rarely, `path = "/tick"`))
	c := a.caller()
	a.order("sleep")

	a.turnOn("hold")
	at := time.Now().Add(500 * time.Millisecond).Truncate(time.Millisecond)
	c.setOnce("remind", at, "/tick")
	want := tick{
		Method: http.MethodPost, Host: a.host + ":" + n.port(), Authorization: "Bearer " + c.token,
		Name: "remind", Kind: "once", At: strconv.FormatInt(at.Unix(), 10),
	}
	equal(t, "tick", a.awaitTick(1), want)
	a.awaitHold(lifecycle.AwakeInFlight)
	a.turnOff("hold")
	a.awaitEvent(lifecycle.Slept, 2)
	wake := a.awaitEvent(lifecycle.Woke, 2)
	equal(t, "cause", wake.Cause, lifecycle.ByTimer)
	atLeast(t, "from the timer to the wake", wake.At.Sub(at), 0)

	n.run("schedule", "run", a.name, "sweep")
	got := a.awaitTick(2)
	want.Name = "sweep"
	want.Kind = "schedule"
	want.At = got.At
	equal(t, "tick", got, want)
	a.awaitEvent(lifecycle.Slept, 3)
	a.assertLife("start signal exit start signal exit start signal exit")
}

func TestVisitorCannotPassForATick(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog")
	seen := served(t, a.get("/headers", "Torpor-Schedule", "sweep", "torpor-schedule-at", "1", "Torpor-Control", "x",
		"x-paperclip-cloud-control", "x", "X-Other", "kept"))
	contains(t, seen.body, "kept")
	for header := range decode[http.Header](t, seen.body) {
		lacks(t, strings.ToLower(header), "torpor")
		lacks(t, strings.ToLower(header), "paperclip")
	}
	a.awaitHold(lifecycle.AwakeIdleWindow)
}

func TestScheduleStays(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	long := n.sleeper("long", sweep(rarely, `path = "/tick"`, `stay = "1h"`))
	n.run("schedule", "run", long.name, "sweep")
	contains(t, long.awaitHold(lifecycle.AwakeStay), "sweep")

	short := n.sleeper("short", sweep(rarely, `path = "/tick"`, `stay = "700ms"`))
	start := time.Now()
	n.run("schedule", "run", short.name, "sweep")
	atLeast(t, "stay", short.awaitEvent(lifecycle.Slept, 2).At.Sub(start), 700*time.Millisecond)
	long.assertLife("start signal exit start")
}

func TestTimerDueWithinTheIdleWindowKeepsItAwake(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", `sleep.idle = "1h"`)
	c := a.caller()
	a.order("sleep")
	c.setOnce("far", time.Now().Add(3*time.Hour), "/tick")
	c.setOnce("soon", time.Now().Add(30*time.Minute), "/tick")
	c.setOnce("now", time.Now(), "/tick")
	a.awaitEvent(lifecycle.Ticked, 1)
	contains(t, a.awaitHold(lifecycle.AwakeTimerDue), "soon")
	contains(t, a.order("why"), "soon is due in")
	equal(t, "holds", a.holds(), []lifecycle.AwakeCode{lifecycle.AwakeTimerDue})

	c.expect(http.StatusNoContent, http.MethodDelete, "/schedule/soon", "")
	a.awaitPhase(lifecycle.PhaseAsleep)
	contains(t, a.order("why"), "far")
}

func TestOnceTimerSurvivesTheNode(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	a := n.deploy("blog")
	c := a.caller()
	a.order("sleep")
	a.turnOn("hold")
	c.setOnce("remind", time.Now().Add(time.Second), "/tick")
	n.Kill() // The reply alone promises that the timer is kept.
	n.start()
	first := a.awaitTick(1)

	n.kill()
	before := a.count("tick")
	n.start()
	equal(t, "repeated tick", a.awaitTick(before+1), first)
	a.turnOff("hold")
	eventually(t, "the timer is done", func() bool { return len(a.timers()) == 0 })
}

func TestTickOutcomes(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog")
	c, start := a.caller(), time.Now().Truncate(time.Millisecond)
	for i, test := range []struct{ code, outcome string }{{"204", "done"}, {"302", "refused"}, {"404", "refused"}, {"500", "failed"}} {
		c.setOnce("gets-"+test.code, start, "/tick?code="+test.code)
		contains(t, a.awaitEvent(lifecycle.Ticked, i+1).Detail, test.outcome, "answered "+test.code)
	}
	left := a.timers()
	if len(left) != 1 || len(left[0].Runs) == 0 {
		t.Fatalf("got %+v; want only the timer that failed, with its run", left)
	}
	equal(t, "name", left[0].Name, "gets-500")
	equal(t, "attempts", left[0].Attempts, len(left[0].Runs))
	equal(t, "outcome", left[0].Runs[0].Outcome, journal.Failed)
	equal(t, "last status", left[0].LastStatus, new(500))
	atLeast(t, "pause before the next attempt", left[0].NextAt.Sub(start), time.Minute)
}

func TestStoppedInstanceGetsItsTickAfterStart(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", sweep(rarely, `path = "/tick"`))
	c, at := a.caller(), time.Now()
	a.order("stop")
	c.setOnce("remind", at, "/tick")
	contains(t, a.awaitEvent(lifecycle.Ticked, 1).Detail, "unreached")
	contains(t, n.exits(1, "schedule", "run", a.name, "sweep"), "stopped")
	equal(t, "attempts", a.timers()[0].Attempts, 0)
	a.assertLife("start signal exit")

	a.order("start")
	equal(t, "occurrence", a.awaitTick(1).At, strconv.FormatInt(at.Unix(), 10))
}

func TestTimersDoNotOverlapThemselves(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", sweep(rarely, `path = "/tick"`))
	c := a.caller()
	a.turnOn("hold")
	first := n.begin("schedule", "run", a.name, "sweep")
	a.await("tick", 1)
	contains(t, n.exits(1, "schedule", "run", a.name, "sweep"), "sweep")

	// A once timer that is set again during its tick waits for that tick to end. Other timers do not wait.
	c.setOnce("again", time.Now(), "/tick")
	a.await("tick", 2)
	c.setOnce("again", time.Now(), "/tick")
	c.setOnce("other", time.Now(), "/tick")
	equal(t, "third tick", a.awaitTick(3).Name, "other")
	equal(t, "ticks", a.count("tick"), 3)
	a.turnOff("hold")
	equal(t, "exit status", first().Status, 0)
	equal(t, "fourth tick", a.awaitTick(4).Name, "again")
}
