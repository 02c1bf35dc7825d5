package e2e

import (
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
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
	check.Equal(a.t, "last event", last.Kind, lifecycle.Slept)
	atLeast(a.t, "time before the sleep", last.At.Sub(start), shortIdle)
}

func TestStreamsOutlastTheIdleWindow(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for appName, contentType := range map[string]string{"download": "application/zip", "events": "text/event-stream"} {
		a := n.deploy(appName, shortIdleSetting)
		finish := a.beginSlow(contentType)
		time.Sleep(3 * shortIdle)
		check.Equal(t, "held by the request", slices.Contains(a.awakeBecause(), lifecycle.AwakeInFlight), true)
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
	check.OK(t, conn.Close(websocket.StatusNormalClosure, ""))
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
	check.Equal(t, "in flight", *a.status().InFlight, 50)
	for _, conn := range conns {
		check.OK(t, conn.CloseNow())
	}
	a.await("socket-closed", 50)
	a.awaitPhase(lifecycle.PhaseAsleep)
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
				check.OK(t, l.Close())
				n.Addr = host
			}
			n.start()
			a := n.sleeper("blog", `sleep.ignore = [{ path = "/healthz" }, { path = "/wp-*", status = 404, body = "no" }, { user_agent = "Uptime" }]`)
			answered(t, a.get("/healthz?full=1"), http.StatusOK, "ignored")
			answered(t, a.get("/", "User-Agent", "UptimeRobot/2.0"), http.StatusOK, "ignored")
			answered(t, a.get("/.torpor/health"), http.StatusOK, "health")
			scan := a.get("/wp-admin/setup.php")
			answered(t, scan, http.StatusNotFound, "ignored")
			check.Equal(t, "body", scan.body, "no")
			a.assertHistory("wake sleep")

			a.order("wake")
			a.visit("/healthz")
		})
	}
}
