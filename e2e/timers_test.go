package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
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
	check.Equal(t, "tick", a.awaitTick(1), want)
	a.awaitAwakeFor(lifecycle.AwakeInFlight)
	a.turnOff("hold")
	a.awaitEvent(lifecycle.Slept, 2)
	wake := a.awaitEvent(lifecycle.Woke, 2)
	check.Equal(t, "cause", wake.Cause, lifecycle.ByTimer)
	atLeast(t, "from the timer to the wake", wake.At.Sub(at), 0)

	n.run("schedule", "run", a.name, "sweep")
	got := a.awaitTick(2)
	want.Name = "sweep"
	want.Kind = "schedule"
	want.At = got.At
	check.Equal(t, "tick", got, want)
	a.awaitEvent(lifecycle.Slept, 3)
	a.assertLife("start signal exit start signal exit start signal exit")
}

func TestVisitorCannotPassForATick(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog")
	seen := served(t, a.get("/headers", "Torpor-Schedule", "sweep", "torpor-schedule-at", "1", "Torpor-Control", "x",
		"x-paperclip-cloud-control", "x", "X-Other", "kept"))
	check.Contains(t, seen.body, "kept")
	for header := range check.Decode[http.Header](t, seen.body) {
		check.Lacks(t, strings.ToLower(header), "torpor")
		check.Lacks(t, strings.ToLower(header), "paperclip")
	}
	a.awaitAwakeFor(lifecycle.AwakeIdleWindow)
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
	check.Equal(t, "repeated tick", a.awaitTick(before+1), first)
	a.turnOff("hold")
	eventually(t, "the timer is done", func() bool { return len(a.timers()) == 0 })
}

func TestStoppedInstanceGetsItsTickAfterStart(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", sweep(rarely, `path = "/tick"`))
	c, at := a.caller(), time.Now()
	a.order("stop")
	c.setOnce("remind", at, "/tick")
	check.Contains(t, a.awaitEvent(lifecycle.Ticked, 1).Detail, "unreached")
	check.Contains(t, n.exits(1, "schedule", "run", a.name, "sweep"), "stopped")
	check.Equal(t, "attempts", a.timers()[0].Attempts, 0)
	a.assertLife("start signal exit")

	a.order("start")
	check.Equal(t, "occurrence", a.awaitTick(1).At, strconv.FormatInt(at.Unix(), 10))
}

func TestTimersDoNotOverlapThemselves(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", sweep(rarely, `path = "/tick"`))
	c := a.caller()
	a.turnOn("hold")
	first := n.begin("schedule", "run", a.name, "sweep")
	a.await("tick", 1)
	check.Contains(t, n.exits(1, "schedule", "run", a.name, "sweep"), "sweep")

	// A once timer that is set again during its tick waits for that tick to end. Other timers do not wait.
	c.setOnce("again", time.Now(), "/tick")
	a.await("tick", 2)
	c.setOnce("again", time.Now(), "/tick")
	c.setOnce("other", time.Now(), "/tick")
	check.Equal(t, "third tick", a.awaitTick(3).Name, "other")
	check.Equal(t, "ticks", a.count("tick"), 3)
	a.turnOff("hold")
	check.Equal(t, "exit status", first().Status, 0)
	check.Equal(t, "fourth tick", a.awaitTick(4).Name, "again")
}
