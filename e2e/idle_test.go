package e2e

import (
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

const (
	shortIdle        = 200 * time.Millisecond
	shortIdleSetting = `sleep.idle = "200ms"`
)

// assertSleepsAWindowAfter waits for a sleep, which must come at least an idle window after start.
func (a *app) assertSleepsAWindowAfter(start time.Time) {
	a.t.Helper()
	a.awaitPhase(lifecycle.PhaseAsleep)
	last := a.lastEvent()
	equal(a.t, "last event", last.Kind, lifecycle.Slept)
	atLeast(a.t, "time before the sleep", last.At.Sub(start), shortIdle)
}

func TestStreamsOutlastTheIdleWindow(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for appName, contentType := range map[string]string{"download": "application/zip", "events": "text/event-stream"} {
		a := n.deploy(appName, shortIdleSetting)
		finish := a.beginSlow(contentType)
		time.Sleep(3 * shortIdle)
		equal(t, "held by the request", slices.Contains(a.holds(), lifecycle.AwakeInFlight), true)
		ended := time.Now()
		a.turnOff("hold")
		finish()
		a.assertSleepsAWindowAfter(ended)
	}
}

func TestSilentWebSocketOutlastsTheIdleWindow(t *testing.T) {
	t.Parallel()
	quick(t)
	a := startNode(t).sleeper("chat", shortIdleSetting)
	conn := a.openSocket()
	time.Sleep(3 * shortIdle)
	assertEchoes(t, conn)
	a.assertHistory("wake sleep wake")
	ended := time.Now()
	must(t, conn.Close(websocket.StatusNormalClosure, ""))
	a.assertSleepsAWindowAfter(ended)
}

func TestIgnoredStreamsDoNotKeepItAwake(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("chat", `sleep.streams = "ignore"`, shortIdleSetting)
	finishDownload := a.beginSlow("application/zip")
	conn := a.openSocket()
	time.Sleep(3 * shortIdle)
	assertEchoes(t, conn)
	a.turnOff("hold")
	finishDownload()
	a.awaitPhase(lifecycle.PhaseAsleep)
	if _, _, err := conn.Read(t.Context()); err == nil {
		t.Error("the WebSocket outlived the launch")
	}
	a.beginSlow("text/event-stream")
	a.awaitPhase(lifecycle.PhaseAsleep)
	a.assertHistory("wake sleep wake sleep wake sleep")
}

func TestDroppedWebSocketsAreClosedAtTheAppAndItSleeps(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("chat", shortIdleSetting)
	var conns []*websocket.Conn
	for range 50 {
		conns = append(conns, a.openSocket())
	}
	equal(t, "in flight", *a.status().InFlight, 50)
	for _, conn := range conns {
		must(t, conn.CloseNow())
	}
	a.await("socket-closed", 50)
	a.awaitPhase(lifecycle.PhaseAsleep)
}

func TestStartWithNoTrafficEndsInSleep(t *testing.T) {
	t.Parallel()
	a := startNode(t).app("blog", shortIdleSetting)
	a.turnOn("unready")
	a.deploy("--detach")
	a.await("probe", 1)
	ready := time.Now()
	a.turnOff("unready")
	a.assertSleepsAWindowAfter(ready)
	woken := time.Now()
	a.order("wake")
	a.assertSleepsAWindowAfter(woken)

	var causes []lifecycle.Cause
	for _, e := range a.events() {
		causes = append(causes, e.Cause)
	}
	equal(t, "causes", causes, []lifecycle.Cause{"deploy", "idle", "manual", "idle"})
}

func TestNothingSleepsBeforeItsReleaseHasSettled(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("blog", `sleep.idle = "100ms"`, `deploy.settle = "1h"`)
	a.deploy("--detach")
	eventually(t, "only settling holds it", func() bool { return slices.Equal(a.holds(), []lifecycle.AwakeCode{"settling"}) })
	contains(t, n.exits(1, "sleep", "blog"), "left to settle")
	a.assertHistory("wake")
}

func TestIgnoredRequestsAreAnsweredAndWakeNothing(t *testing.T) {
	t.Parallel()
	for family, host := range map[string]string{"IPv4": "", "IPv6": "[::1]:0"} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			if host != "" {
				l, err := net.Listen("tcp", host)
				require.Part(t, err == nil, "IPv6 on loopback")
				must(t, l.Close())
				n.Addr = host
			}
			n.start()
			a := n.sleeper("blog", `sleep.ignore = [{ path = "/healthz" }, { path = "/wp-*", status = 404, body = "no" }, { user_agent = "Uptime" }]`)
			answered(t, a.get("/healthz?full=1"), http.StatusOK, "ignored")
			answered(t, a.get("/", "User-Agent", "UptimeRobot/2.0"), http.StatusOK, "ignored")
			answered(t, a.get("/.torpor/health"), http.StatusOK, "health")
			scan := a.get("/wp-admin/setup.php")
			answered(t, scan, http.StatusNotFound, "ignored")
			equal(t, "body", scan.body, "no")
			a.assertHistory("wake sleep")

			a.order("wake")
			a.visit("/healthz")
		})
	}
}

func TestIgnoredRequestDoesNotHideAFailedStartOrAStop(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog", `sleep.ignore = [{ path = "/healthz" }]`)
	a.turnOn("fail")
	a.node.exits(1, "wake", "blog")
	answered(t, a.get("/healthz"), http.StatusServiceUnavailable, "wake-failed")
	a.order("stop")
	answered(t, a.get("/healthz"), http.StatusServiceUnavailable, "stopped")
}

func TestAutosleepOffSuspendsSleepAlsoAcrossARestart(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("autosleep", "off")
	n.stop()
	n.start()
	a := n.deploy("blog", shortIdleSetting)
	eventually(t, "only the setting holds it", func() bool { return slices.Equal(a.holds(), []lifecycle.AwakeCode{"autosleep_off"}) })
	a.order("sleep")
	a.visit("/")
	a.assertHistory("wake sleep wake")
	n.run("autosleep", "on")
	a.awaitPhase(lifecycle.PhaseAsleep)
}

func TestAutosleepOffWithWakeLeavesWakingToCommands(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog")
	equal(t, "output", n.run("autosleep", "off", "--wake"), "automatic sleep is off, and automatic wake is off\n")
	answered(t, a.get("/"), http.StatusServiceUnavailable, "wake-off")
	a.assertHistory("wake sleep")
	a.order("wake")
	a.visit("/")
	a.order("sleep")
	n.run("autosleep", "on")
	a.visit("/")
}

func TestAppThatNeverSleepsStartsWithTheNodeAndAfterACrash(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("bot", `sleep.idle = "never"`)
	n.stop()
	n.start()
	a.awaitPhase(lifecycle.PhaseAwake)
	a.post("/crash", "once")
	eventually(t, "it is back", func() bool { return a.history() == "wake stop wake crash wake" })
	equal(t, "cause", a.lastEvent().Cause, lifecycle.ByAlwaysOn)
	equal(t, "holds", a.holds(), []lifecycle.AwakeCode{"never_sleeps"})
}
