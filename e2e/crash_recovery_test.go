package e2e

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestStopDuringAWakeLeavesItStopped(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a, other := n.sleeper("blog"), n.sleeper("shop")
	a.turnOn("unready")
	visit := a.beginVisit("/")
	a.await("listen", 2)
	check.Equal(t, "output", a.order("stop"), "blog is stopped\n")
	answered(t, visit(), http.StatusServiceUnavailable, "stopped")
	n.assertNothingRuns()
	a.turnOff("unready")

	n.kill()
	n.start()
	answered(t, a.get("/"), http.StatusServiceUnavailable, "stopped")
	check.Contains(t, n.exits(1, "wake", "blog"), "torpor start")
	other.visit("/")
	a.assertHistory("wake sleep")
	check.Equal(t, "output", a.order("start"), "blog is awake\n")
	a.visit("/")
}

func TestStopOfAWakingAppIsFinishedByTheNextNode(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.sleeper("blog", `stop.grace = "10m"`)
		a.turnOn("unready")
		a.turnOn("linger")
		wake := n.begin("wake", "blog")
		a.await("listen", 2)
		stop := n.begin("stop", "blog")
		a.await("signal", 2)
		check.Equal(t, "exit status of wake", wake().Status, 1)
		n.kill()
		check.Equal(t, "exit status of stop", stop().Status, 1)

		a.turnOff("unready")
		n.start()
		answered(t, a.get("/"), http.StatusServiceUnavailable, "stopped")
		a.turnOff("linger")
		a.awaitPhase(lifecycle.PhaseStopped)
		n.assertNothingRuns()
		a.assertLife("start signal exit start signal exit")
	})
}

func TestSleepThatOutlivesItsNodeEndsBeforeTheNextLaunch(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", `stop.grace = "10m"`)
		a.turnOn("linger")
		sleep := n.begin("sleep", "blog")
		a.await("signal", 1)
		n.kill()
		sleep()
		n.start()

		check.Equal(t, "phase", a.status().Phase, lifecycle.PhaseStopping)
		visit := a.beginVisit("/")
		a.awaitWaiting(1)
		a.turnOff("linger")
		served(t, visit())
		a.assertLife("start signal exit start")
		a.assertHistory("wake adopt sleep wake")
	})
}

func TestAppThatDiesWithNoNodeIsFoundGone(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog")
		pid := a.visit("/").pid()
		n.kill()
		check.OK(t, syscall.Kill(pid, syscall.SIGKILL))
		eventually(t, "the app is gone", func() bool { return !alive(pid) })
		n.start()
		a.visit("/")
		a.assertHistory("wake crash wake")
	})
}

func TestRestartOfTheNodeBeginsTheIdleWindowAgain(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", shortIdleSetting)
	a.beginSlow("text/plain")
	n.kill()
	time.Sleep(shortIdle)
	restarted := time.Now()
	n.start()
	a.assertSleepsAWindowAfter(restarted)
}

func TestShutdownDrainsAndThenStopsEveryApp(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	busy, quiet := n.deploy("busy", `deploy.drain = "10m"`), n.deploy("quiet")
	finish := busy.beginSlow("application/zip")
	busy.assertLife("start")
	quiet.assertLife("start")

	stopped := background(n.Stop)
	quiet.await("exit", 1)
	busy.assertLife("start")
	busy.turnOff("hold")
	finish()
	check.OK(t, stopped())
	busy.assertLife("start signal exit")
	n.assertNothingRuns()

	n.start()
	check.Equal(t, "phase", busy.status().Phase, lifecycle.PhaseAsleep)
	busy.visit("/")
	busy.assertHistory("wake stop wake")
}

func TestHoldSwapThatOutlivesItsNodeIsFinished(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", byHold, `stop.grace = "10m"`)
		a.turnOn("linger")
		a.deploy("--detach")
		a.await("signal", 1)
		n.kill()
		n.start()
		a.turnOff("linger")
		check.Equal(t, "release", a.await("start", 2).detail, "v2")
		a.assertServes("v2")
		a.assertLife("start signal exit start")
	})
}

func TestRemovalThatOutlivesItsNodeIsFinished(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", `stop.grace = "10m"`)
		a.assertLife("start")
		a.turnOn("linger")
		removal := n.begin("app", "rm", "blog", "--delete-data", "--yes")
		pid := a.await("signal", 1).pid
		n.kill()
		removal()
		n.start()
		a.turnOff("linger")
		eventually(t, "the app and its data are gone", func() bool { return !alive(pid) && !check.Exists(a.data) })
		check.Equal(t, "instances", n.instances(), nil)
	})
}

func TestSecondSignalKillsAppsThatLinger(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", `stop.grace = "10m"`)
	a.assertLife("start")
	a.turnOn("linger")
	check.OK(t, syscall.Kill(n.PID(), syscall.SIGINT))
	a.await("signal", 1)
	time.Sleep(time.Second) // A signal that comes sooner is taken for an echo of the first.
	n.stop()
	a.assertLife("start signal")
}
