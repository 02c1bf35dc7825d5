package e2e

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestHoldDrainsStopsMigratesAndStartsWhileRequestsWait(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	a := n.deploy("blog", migrating(), longStopGrace, `deploy.drain = "1h"`)
	socket, finish := a.openSocket(), a.beginSlow("text/plain")
	a.turnOn("linger")
	a.turnOn("migrate-hold")
	deploy := n.begin("deploy", a.dir)

	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	_, _, _ = socket.Read(ctx) // The read returns when the socket is closed.
	must(t, ctx.Err())
	waiter := background(func() reply { return a.post("/deliver?n=1", "") })
	a.awaitWaiting(1)
	equal(t, "signals with a request in flight", a.count("signal"), 0)
	a.turnOff("hold")
	finish()

	a.await("signal", 1)
	equal(t, "marker while the old release runs", a.status().Marker, 0)
	a.turnOff("linger")
	a.await("migrate", 2)
	a.awaitHold(lifecycle.AwakeMigration)
	equal(t, "marker during the migration", a.status().Marker, 2)
	a.turnOff("migrate-hold")

	equal(t, "release that served the waiter", served(t, waiter()).release(), "v2")
	equal(t, "exit status", deploy().Status, 0)
	equal(t, "marker once settled", a.status().Marker, 0)
	a.assertStory("migrate v1, start v1, exit v1, migrate v2, start v2")
	a.assertNeverShared()
	a.assertSwappedBy(rollout.Hold)
	a.assertHistory("migrate wake migrate swap")
}

func TestMigrationRunsOnceForEachInstance(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	acme := a.add("acme")
	acme.visit("/")
	acme.awaitGood(1)
	acme.order("sleep")
	a.deploy()
	equal(t, "migrations of a sleeper", acme.story("migrate"), "migrate v1")
	acme.assertServes("v2")
	acme.awaitGood(2)

	n.run("env", "set", "blog", "KEY=1")
	a.order("restart")
	n.stop()
	n.start()
	for _, instance := range []*app{a, acme} {
		instance.assertServes("v2")
		equal(t, "migrations of "+instance.name, instance.story("migrate"), "migrate v1, migrate v2")
		instance.assertNeverShared()
	}
}

func TestHoldTimeoutEndsAMigration(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	// The migration must have begun before the timeout.
	a.configure(migrating(), `deploy.hold_timeout = "5s"`, `deploy.snapshot = false`)
	a.turnOn("migrate-hold")
	start := time.Now()
	contains(t, a.failsToDeploy(), "deploy.hold_timeout", "blog is down")
	atLeast(t, "time that the migration had", time.Since(start), 5*time.Second)
	a.assertDown(2)
	eventually(t, "the migration has gone", func() bool { return rig.ProcessesIn(n.Dir) == nil })
}

func TestHoldTimeoutAndNotMaxWaitBoundsTheWaiters(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", byHold, longStopGrace)
	a.configure(byHold, longStopGrace, `deploy.hold_timeout = "1s"`, `wake.max_wait = "100ms"`)
	a.turnOn("linger")
	a.deploy("--detach")
	a.await("signal", 1)
	start := time.Now()
	answered(t, a.get("/"), http.StatusServiceUnavailable, "wake-timeout")
	atLeast(t, "wait", time.Since(start), time.Second)

	a.turnOff("linger")
	a.awaitServing(2)
}

func TestHoldReleaseThatNeverExecutesFallsBack(t *testing.T) {
	t.Parallel()
	for title, settings := range map[string][]string{
		"no server":    {byHold, `command = ["./missing"]`},
		"no migration": {`deploy.migrate = ["./missing"]`},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			a := startNode(t).deploy("blog")
			visitors := a.startPosting(2)
			a.configure(settings...)
			contains(t, a.failsToDeploy(), "missing", "halted", "v1 is serving")
			visitors.awaitServed()
			a.assertDeliveredOnce(visitors.stop())
			a.assertServes("v1")
			equal(t, "marker", a.status().Marker, 0)
			a.assertNeverShared()
		})
	}
}

func TestReleaseAfterASkippedHoldReleaseIsHeldToo(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	acme := a.add("acme")
	acme.visit("/")
	acme.awaitGood(1)
	acme.order("sleep")
	a.ship("--swap", "hold")
	a.deploy()
	a.assertSwappedBy(rollout.Hold)
	a.assertStory("start v1, exit v1, start v3")
	a.deploy()
	a.assertSwappedBy(rollout.Overlap)

	acme.turnOn(acme.own("fail"))
	acme.assertDown(4)
	acme.assertStory("start v1, exit v1, start v4")
}

func TestMigrationWithOverlapIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	contains(t, n.exits(2, "deploy", a.dir, "--swap", "overlap"), "migrate", "overlap")
	a.configure(migrating(), byOverlap)
	contains(t, n.exits(2, "deploy", a.dir), "migrate", "overlap")
	equal(t, "releases", a.releases(), []string{"v1"})
}

func TestShutdownAndStopCancelAFirstRunAndKeepItsMarker(t *testing.T) {
	t.Parallel()
	for title, interrupt := range map[string]func(*app){
		"shutdown": func(a *app) { a.node.stop(); a.node.start() },
		"stop":     func(a *app) { a.order("stop") },
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			a := n.deploy("blog", migrating())
			a.turnOn("unready@v2")
			deploy := n.begin("deploy", a.dir)
			a.await("listen", 2)
			interrupt(a)
			n.assertNothingRuns()
			result := deploy()
			equal(t, "exit status of the deploy", result.Status, 1)
			lacks(t, result.Stderr, "halted")
			s := a.status()
			equal(t, "marker", s.Marker, 2)
			equal(t, "halt", s.Halt, nil)
			contains(t, n.exits(1, "promote", "blog", "v1"), "may have migrated")

			a.turnOff("unready@v2")
			a.order("start")
			a.assertServes("v2")
			a.awaitGood(2)
			a.assertStory("migrate v1, start v1, exit v1, migrate v2, start v2, exit v2, start v2")
			equal(t, "halts", len(a.eventsOf(lifecycle.Halted)), 0)
		})
	}
}

func TestReleaseDoesNotRunUntilItsIntentCanBeWritten(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	a.assertHistory("migrate wake")
	n.execSQL("journal.db", breakJournal)
	a.deploy("--detach")
	eventually(t, "a watch names the fault", func() bool {
		return strings.Contains(n.exits(1, "promote", "blog", "v2", "--timeout", "300ms"), "injected fault")
	})
	a.assertServes("v1")
	a.assertStory("migrate v1, start v1")

	n.execSQL("journal.db", repairJournal)
	a.awaitGood(2)
	a.assertStory("migrate v1, start v1, exit v1, migrate v2, start v2")
}

func TestMigrationThatOutlivesItsNodeIsNotRepeated(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", migrating())
		a.turnOn("migrate-hold")
		a.deploy("--detach")
		a.await("migrate", 2)
		n.kill()
		n.start()
		waiter := a.beginVisit("/")
		a.awaitWaiting(1)
		a.turnOff("migrate-hold")
		equal(t, "release that served the waiter", served(t, waiter()).release(), "v2")
		a.assertStory("migrate v1, start v1, exit v1, migrate v2, start v2")
		a.assertNeverShared()
	})
}

func TestShutdownLetsAMigrationFinish(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	a.turnOn("migrate-hold")
	a.deploy("--detach")
	a.await("migrate", 2)
	stopped := background(n.Stop)
	eventually(t, "the shutdown has begun", func() bool { return strings.Contains(n.Output(), "stopping every app") })
	a.turnOff("migrate-hold")
	must(t, stopped())
	n.start()
	a.assertServes("v2")
	equal(t, "migrations", a.story("migrate", "migrated"), "migrate v1, migrated v1, migrate v2, migrated v2")
}
