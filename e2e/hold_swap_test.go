package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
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
	check.OK(t, ctx.Err())
	waiter := background(func() reply { return a.post("/deliver?n=1", "") })
	a.awaitWaiting(1)
	check.Equal(t, "signals with a request in flight", a.count("signal"), 0)
	a.turnOff("hold")
	finish()

	a.await("signal", 1)
	check.Equal(t, "marker while the old release runs", a.status().Marker, 0)
	a.turnOff("linger")
	a.await("migrate", 2)
	a.awaitAwakeFor(lifecycle.AwakeMigration)
	check.Equal(t, "marker during the migration", a.status().Marker, 2)
	a.turnOff("migrate-hold")

	check.Equal(t, "release that served the waiter", served(t, waiter()).release(), "v2")
	check.Equal(t, "exit status", deploy().Status, 0)
	check.Equal(t, "marker once settled", a.status().Marker, 0)
	a.assertStory("migrate v1, start v1, exit v1, migrate v2, start v2")
	a.assertNeverShared()
	a.assertSwappedBy(rollout.Hold)
	a.assertHistory("migrate wake migrate swap")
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
			check.Contains(t, a.failsToDeploy(), "missing", "halted", "v1 is serving")
			visitors.awaitServed()
			a.assertDeliveredOnce(visitors.stop())
			a.assertServes("v1")
			check.Equal(t, "marker", a.status().Marker, 0)
			a.assertNeverShared()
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
		check.Equal(t, "release that served the waiter", served(t, waiter()).release(), "v2")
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
	check.OK(t, stopped())
	n.start()
	a.assertServes("v2")
	check.Equal(t, "migrations", a.story("migrate", "migrated"), "migrate v1, migrated v1, migrate v2, migrated v2")
}
