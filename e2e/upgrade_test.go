package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func (n *node) upgrade(flags ...string) {
	n.t.Helper()
	check.OK(n.t, n.Upgrade(flags...))
}

func (n *node) awaitOneProcess() {
	n.t.Helper()
	n.visitors.CloseIdleConnections()
	for _, pid := range n.PIDs()[:len(n.PIDs())-1] {
		eventually(n.t, fmt.Sprintf("process %d has left", pid), func() bool { return !alive(pid) })
	}
}

// startReplaceable starts a node by a link, and returns a function that puts a shell script in the link's place.
func startReplaceable(t *testing.T, flags ...string) (n *node, install func(script string)) {
	t.Helper()
	n = newNode(t, flags...)
	link := filepath.Join(n.Dir, "torpor")
	check.OK(t, os.Symlink(torpor, link))
	n.Binary = link
	n.start()
	n.Binary = torpor
	return n, func(script string) {
		t.Helper()
		// Another process writes the script, because a child forked here meanwhile would keep the file busy.
		draft := check.Write(t, n.Dir, "script", "#!/bin/sh\n"+script+"\n")
		ask(t, "install", draft, link+".new")
		check.OK(t, os.Rename(link+".new", link))
	}
}

func TestBinaryThatTakesThreeSecondsToStartReplacesTheNodeUnderLoad(t *testing.T) {
	t.Parallel()
	n, install := startReplaceable(t)
	a, sleeper := n.deploy("blog"), n.sleeper("shop")
	visitors, old := a.startPosting(4), n.PID()
	began := filepath.Join(n.Dir, "began")
	install(fmt.Sprintf("touch %s; sleep 3; exec %s \"$@\"", began, torpor))
	check.OK(t, syscall.Kill(old, syscall.SIGHUP))
	eventually(t, "the new binary has begun", func() bool { return check.Exists(began) })
	sleeper.visit("/")
	check.OK(t, n.AwaitSuccessorOf(old))
	visitors.awaitServed()

	install(fmt.Sprintf("exec %s \"$@\"", torpor))
	for range 3 {
		n.upgrade()
	}
	visitors.awaitServed()
	a.assertDeliveredOnce(visitors.stop())
	a.assertLife("start")
	sleeper.assertLife("start signal exit start")
	check.Contains(t, n.run("events"), "SIGHUP upgraded torpor", "was still running when the node was upgraded")
	n.awaitOneProcess()
	a.order("sleep")
}

func TestBadBinaryOrConfigLeavesTheOldProcessServing(t *testing.T) {
	t.Parallel()
	config := check.Write(t, t.TempDir(), "node.toml", "")
	n, install := startReplaceable(t, "--config", config)
	a := n.deploy("blog", `hosts = ["shop.other.test"]`)
	n.deploy("shop")
	visitors, pid := a.startPosting(1), n.PID()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check.OK(t, err)
	defer func() { _ = taken.Close() }()

	for settings, want := range map[string]string{
		"max_waiting = [":                       "node.toml:1",
		`domain = "other.test"`:                 "would belong to both",
		fmt.Sprintf("https = %q", taken.Addr()): "already in use",
		fmt.Sprintf("https = %q", ":"+n.port()): "takes a restart",
	} {
		check.Write(t, filepath.Dir(config), "node.toml", settings)
		check.Contains(t, n.exits(1, "upgrade"), want, "The node is still running")
	}
	check.Write(t, filepath.Dir(config), "node.toml", `domain = "apps.test"`)
	for script, want := range map[string]string{"echo not torpor >&2": "not torpor", "kill -9 $$": "killed"} {
		install(script)
		check.Contains(t, n.exits(1, "upgrade"), want, "The node is still running")
	}
	install("exec sleep 1000")
	check.Contains(t, n.exits(1, "upgrade", "--timeout", "100ms"), "took more than 100ms")
	visitors.awaitServed()
	a.assertDeliveredOnce(visitors.stop())
	check.Equal(t, "process", n.PID(), pid)

	install(fmt.Sprintf("exec %s \"$@\"", torpor))
	n.upgrade()
	n.awaitOneProcess() // A connection to the old process still has the old hosts.
	served(t, n.get("blog.apps.test"))
	a.assertLife("start")
}

func TestSuccessorThatFailsAfterItsCheckGivesWayToTheOldBinaryAndConfig(t *testing.T) {
	t.Parallel()
	require.Part(t, runtime.GOOS == "linux", "Linux")
	config := check.Write(t, t.TempDir(), "node.toml", `domain = "apps.test"`)
	n, install := startReplaceable(t, "--config", config)
	a, done := n.deploy("blog"), n.deploy("once", "command = "+testAppAs("job"), `listen = "none"`)
	done.awaitPhase(lifecycle.PhaseAsleep)
	a.host = "blog.apps.test"
	visitors, old := a.startPosting(2), n.PID()

	// This successor reports that it has checked itself, and dies when the first listener is passed to it.
	install(`printf '\0\0\0\021{"checked":"bad"}' >&3; until [ "$seen" = listener ]; do seen=$(dd bs=4096 count=1 <&3 2>/dev/null | grep -ao listener | head -1); done; echo no room >&2`)
	check.Write(t, filepath.Dir(config), "node.toml", "domain = [")
	check.Contains(t, n.exits(1, "upgrade"), "no room", "The node is still running")
	check.OK(t, n.AwaitSuccessorOf(old))
	visitors.awaitServed()
	a.assertDeliveredOnce(visitors.stop())
	a.assertLife("start")
	check.Equal(t, "runs of the app that had finished", done.count("job"), 1)
	check.Contains(t, n.run("events"), "tried to upgrade torpor to bad")
}

func TestWorkThatFinishesAfterAnUpgradeHasNotCrashed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	once := n.app("once", "command = "+testAppAs("job"), `listen = "none"`, `deploy.settle = "1h"`)
	once.turnOn("hold")
	once.deploy("--detach")
	once.await("job", 1)
	n.upgrade()
	once.turnOff("hold")
	once.awaitGood(1)
	check.Equal(t, "runs", once.count("job"), 1)
}

func TestUpgradeInMidWakeServesTheWaitersFromTheSameStart(t *testing.T) {
	t.Parallel()
	quick(t)
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		address := n.freeAddress()
		a, mail := n.sleeper("blog"), n.sleeper("mail", greets, publishes(address))
		a.turnOn("unready")
		mail.turnOn("deaf")
		waiter := background(func() reply { return a.post("/deliver?n=1", strings.Repeat("x", 1<<20)) })
		caller, command := dial(t, address), n.begin("wake", "blog")
		a.await("listen", 2)
		a.awaitWaiting(1)
		mail.awaitWaiting(1)

		n.upgrade()
		n.upgrade()
		a.awaitWaiting(1)
		mail.awaitWaiting(1)
		a.turnOff("unready")
		mail.turnOff("deaf")
		served(t, waiter())
		check.Equal(t, "exit status of wake", command().Status, 0)
		check.Equal(t, "deliveries", a.count("delivery"), 1)
		a.assertLife("start signal exit start")
		a.assertHistory("wake sleep adopt adopt wake")
		n.awaitOneProcess()
		caller.hears("mail")
		caller.hangUp()
	})
}

func TestUpgradeAtEachStageOfAHoldSwap(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating(), longStopGrace, `deploy.drain = "1h"`)
	finish := a.beginSlow("text/plain")
	for _, stage := range []string{"linger", "migrate-hold", "unready"} {
		a.turnOn(stage)
	}
	deploy := n.begin("deploy", a.dir)
	a.awaitPhase(lifecycle.PhaseStopping)
	waiter := background(func() reply { return a.post("/deliver?n=1", "") })
	upgrade := func() {
		t.Helper()
		a.awaitWaiting(1)
		n.upgrade()
		a.awaitWaiting(1)
	}
	upgrade()
	check.Equal(t, "in flight, and signals", []int{*a.status().InFlight, a.count("signal")}, []int{1, 0})
	a.turnOff("hold")
	finish()

	a.await("signal", 1)
	upgrade()
	check.Equal(t, "marker while the old release runs", a.status().Marker, 0)
	a.turnOff("linger")
	a.await("migrate", 2)
	upgrade()
	a.turnOff("migrate-hold")
	a.await("listen", 2)
	upgrade()
	a.turnOff("unready")

	check.Equal(t, "release that served the waiter", served(t, waiter()).release(), "v2")
	check.Equal(t, "exit status of deploy", deploy().Status, 0)
	a.assertStory("migrate v1, start v1, exit v1, migrate v2, start v2")
	a.assertNeverShared()
	a.assertSwappedBy(rollout.Hold)
	check.Equal(t, "marker once settled", a.status().Marker, 0)
}

func TestUpgradeAtEachStageOfAnOverlapSwap(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", `deploy.drain = "1h"`, "scale.min = 2")
	finish, visitors := a.beginSlow("text/plain"), a.startPosting(2)
	a.turnOn("unready@v2")
	deploy := n.begin("deploy", a.dir)
	a.await("listen", 4)
	n.upgrade()
	a.turnOff("unready@v2")
	a.awaitGood(2)
	n.upgrade()
	visitors.awaitServed()
	a.turnOff("hold")
	finish()
	a.await("exit", 2)
	check.Equal(t, "exit status of deploy", deploy().Status, 0)
	a.assertDeliveredOnce(visitors.stop())
	check.Equal(t, "starts", a.count("start"), 4)
	check.Lacks(t, a.history(), "crash")
}

func TestUpgradeBeforeAFirstRunHasBegunIsNoFailure(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.sleeper("db")
	db.turnOn("unready")
	a := n.app("blog", `needs = ["db"]`, byHold)
	deploy := n.begin("deploy", a.dir)
	db.await("listen", 2)
	n.upgrade()
	db.turnOff("unready")
	check.Equal(t, "exit status of deploy", deploy().Status, 0)
	a.assertHistory("wake")

	address := a.variable("DB_URL")
	n.upgrade()
	n.awaitOneProcess()
	resp, err := http.Get(address)
	check.OK(t, err)
	check.OK(t, resp.Body.Close())
	check.Equal(t, "answer at the dependency's address", resp.StatusCode, http.StatusOK)
}

func TestDependentsConnectionOutlastsUpgradesWithEveryByteAndEndsWithItsServer(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.database("db", `deploy.drain = "1h"`)
	conn, err := net.Dial("tcp", n.deploy("web", `needs = ["db"]`).addressOf("DB"))
	check.OK(t, err)
	defer func() { _ = conn.Close() }()
	check.OK(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	echoes := bufio.NewReader(conn)
	_, err = echoes.ReadString('\n')
	check.OK(t, err)

	upgrading, done := context.WithCancel(t.Context())
	var echoing errgroup.Group
	echoing.Go(func() error {
		for number := 0; upgrading.Err() == nil; number++ {
			sent := strings.Repeat(fmt.Sprint(number, " "), 1+number%7*2000) + "\n" // The longer lines are copied in bulk.
			if _, err := io.WriteString(conn, sent); err != nil {
				return err
			}
			if got, err := echoes.ReadString('\n'); err != nil || got != sent {
				return errors.Join(fmt.Errorf("line %d came back with %d of %d bytes", number, len(got), len(sent)), err)
			}
		}
		return nil
	})
	for range 3 {
		n.upgrade()
		n.awaitOneProcess()
	}
	done()
	check.OK(t, echoing.Wait())
	check.Equal(t, "it counts as a stream", slices.Contains(db.awakeBecause(), lifecycle.AwakeStreams), true)
	db.deploy("--swap", "hold")
	_, err = echoes.ReadByte()
	check.Equal(t, "the connection has ended", errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET), true)
}

func TestOldProcessKeepsAnInstanceAwakeUntilItsRequestsEndAndItsStreamsHaveDrained(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("autosleep", "off")
	a, chat := n.deploy("blog", idlesSoon, `deploy.drain = "100ms"`), n.deploy("chat", byHold, `deploy.drain = "1h"`)
	finish := a.beginSlow("text/plain")
	brief := a.openSocket()
	lasting := chat.openSocket()
	n.run("autosleep", "on")
	n.upgrade()
	n.upgrade()

	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	_, _, _ = brief.Read(ctx) // The read returns when the socket is closed.
	a.awaitAwakeOnlyFor(lifecycle.AwakeInFlight)
	eventually(t, "one request is in flight", func() bool { return *a.status().InFlight == 1 })
	time.Sleep(500 * time.Millisecond)
	a.turnOff("hold")
	finish()
	a.awaitPhase(lifecycle.PhaseAsleep)

	assertEchoes(t, lasting)
	chat.deploy()
	_, _, _ = lasting.Read(ctx)
	check.OK(t, ctx.Err())
	n.awaitOneProcess()
}

func TestTickUnderWayIsNotRepeated(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", worker(false))
	a.await("worker", 1)
	a.turnOn("hold")
	a.caller().setOnce("remind", time.Now(), "/tick")
	a.awaitTick(1)
	n.upgrade()
	n.upgrade()
	a.turnOff("hold")
	check.Contains(t, a.awaitEvent(lifecycle.Ticked, 1).Detail, "answered 200")
	check.Equal(t, "ticks, workers and timers", []int{a.count("tick"), a.count("worker"), len(a.timers())}, []int{1, 1, 0})
	n.awaitOneProcess()
	a.caller().setOnce("again", time.Now(), "/tick")
	a.awaitTick(2)
}

func TestUpgradeWaitsForACommandUnlessForced(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.turnOn("hold")
	job := n.begin("exec", "blog", "--", testApp, "job")
	a.await("job", 1)
	eventually(t, "an upgrade gives up on the exec", func() bool {
		return strings.Contains(n.exits(1, "upgrade", "--timeout", "2s"), "/exec has been under way")
	})
	a.add("acme")
	n.upgrade("--force")
	check.Contains(t, job().Stderr, "forced upgrade")
}

func TestServiceManagerHearsWhichProcessIsTheNode(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	path := filepath.Join(n.Dir, "notify")
	manager, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	check.OK(t, err)
	defer func() { _ = manager.Close() }()
	check.OK(t, manager.SetDeadline(time.Now().Add(2*waitTimeout)))
	n.Env = append(n.Env, "NOTIFY_SOCKET="+path)
	n.start()
	n.upgrade()
	for _, pid := range n.PIDs() {
		heard := make([]byte, 100)
		size, err := manager.Read(heard)
		check.OK(t, err)
		check.Equal(t, "notification", string(heard[:size]), fmt.Sprintf("MAINPID=%d\nREADY=1", pid))
	}
}
