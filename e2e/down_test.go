package e2e

import (
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
)

func TestFailedMigrationLeavesTheInstanceDownAndTellsItsWaiters(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	a.turnOn("migrate-hold")
	a.turnOn("migrate-fail")
	deploy := n.begin("deploy", a.dir)
	a.await("migrate", 2)
	waiter := a.beginVisit("/")
	a.awaitWaiting(1)
	a.turnOff("migrate-hold")

	answered(t, waiter(), http.StatusServiceUnavailable, "down")
	result := deploy()
	equal(t, "exit status", result.Status, 1)
	contains(t, result.Stderr, "the migration was told to fail", "blog is down", "`torpor rollback blog v1`", "`torpor retry blog`")
	contains(t, a.order("why"), "down", "torpor rollback blog v1")
	a.assertDown(2)

	a.turnOff("migrate-fail")
	a.order("retry")
	a.assertServes("v2")
	a.assertStory("migrate v1, start v1, exit v1, migrate v2, migrate v2, start v2")
}

func TestMarkerKeepsTheOldReleaseFromEveryRole(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog", worker(true), sweep(rarely, "command = "+testAppAs("job")))
	roles := []string{"start", "migrate", "worker", "job"}
	before := a.story(roles...)
	for range 2 {
		a.assertDown(2)
		for _, args := range [][]string{
			{"wake", "blog"}, {"restart", "blog"}, {"exec", "blog", "--", testApp, "job"}, {"schedule", "run", "blog", "sweep"},
		} {
			contains(t, n.exits(1, args...), "down")
		}
		contains(t, n.exits(1, "promote", "blog", "v1"), "may have migrated", "torpor rollback blog v1")
		a.order("stop")
		n.Try("", "start", "blog") // The command lifts the stop, and the instance stays down.
		n.assertNothingRuns()
		n.kill()
		n.start()
	}
	contains(t, n.Try("", "env", "set", "blog", "KEY=1").Stderr, "does not lift", "torpor retry blog")
	a.assertDown(2)
	equal(t, "what has run", a.story(roles...), before)

	workers := a.count("worker")
	contains(t, n.exits(0, "rollback", "blog"), "the migration of v2 is not undone")
	a.assertServes("v1")
	equal(t, "release of the worker", a.await("worker", workers+1).release, "v1")
	equal(t, "migrations", a.story("migrate"), "migrate v1, migrate v2")
	a.assertNeverShared()
}

func TestRollbackPastTheGoodReleaseNeedsForce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", byHold)
	a.deploy()
	a.turnOn("fail@v3")
	a.failsToDeploy()
	contains(t, n.exits(1, "rollback", "blog", "v1"), "its good release, v2", "torpor rollback blog v1 --force")
	a.assertDown(3)
	n.run("rollback", "blog", "v1", "--force")
	a.assertServes("v1")
	a.assertStory("start v1, exit v1, start v2, exit v2, start v3, start v1")
}

func TestForcedRollbackToAFailedReleaseDoesNotLetTheGoodOneIn(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	a.turnOn("fail@v3")
	a.failsToDeploy()
	contains(t, n.exits(1, "rollback", "blog", "v2", "--force"), "--retry")
	a.assertDown(3)
}

func TestRollbackDoesNotLiftALaterMarker(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	a.order("rollback")
	contains(t, n.exits(1, "promote", "blog", "v2", "--retry"), "blog is down")
	n.stop()
	n.start()
	a.assertDown(2)
	equal(t, "starts", a.story("start"), "start v1, start v2, start v1, start v2")
}

func TestRetryThatFailsLeavesItDownAndAFixRevivesIt(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	contains(t, n.exits(1, "retry", "blog"), "told to fail", "blog is down")
	a.assertDown(2)

	a.deploy()
	a.assertServes("v3")
	equal(t, "marker", a.status().Marker, 0)
	a.assertStory("migrate v1, start v1, exit v1, migrate v2, start v2, start v2, migrate v3, start v3")
}

func TestHoldReleaseThatCrashesBeforeSettlingDoesNotFallBack(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog")
	a.configure(byHold, unsettling)
	a.deploy("--detach")
	a.awaitServing(2)
	a.post("/crash", "")
	a.awaitEvent(lifecycle.Halted, 1)
	a.assertDown(2)
	a.assertStory("start v1, exit v1, start v2")
}

func TestInstanceWithNoGoodReleaseKeepsTrying(t *testing.T) {
	t.Parallel()
	a := startNode(t).app("blog", migrating())
	a.turnOn("fail")
	lacks(t, a.failsToDeploy(), "is down")
	answered(t, a.get("/"), http.StatusServiceUnavailable, "wake-failed")
	a.turnOff("fail")
	eventually(t, "it serves", func() bool { return a.get("/").isServed() })
	a.awaitGood(1)
	equal(t, "migrations", a.count("migrate"), 1)
}

func TestRollbackWakesTheInstanceThatWasDown(t *testing.T) {
	t.Parallel()
	c := startNode(t).deploy("blog", byHold).withInstances("acme")
	c[0].turnOn("fail@v2")
	c[0].failsToDeploy()
	down := c.started("v2")[0]
	lacks(t, down.node.Try("", "sleep", down.name).Stdout, "woken")
	c[0].order("rollback")
	down.awaitServing(1)
}

func TestRetryEverywhereRevivesAnInstanceWhoseSiblingHasSettled(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	late := a.add("late")
	late.assertServes("v1")
	late.order("sleep")
	a.deploy()
	a.turnOn("migrate-fail")
	contains(t, n.exits(1, "wake", "blog/late"), "is down", "takes every instance on the channel back")

	a.turnOff("migrate-fail")
	contains(t, n.run("promote", "blog", "v2", "--retry"), "v2 is deployed")
	equal(t, "phase", late.status().Phase, lifecycle.PhaseAwake)
	late.assertServes("v2")
}

func TestMoveToAnOlderChannelHeedsMigrations(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	n.run("promote", "blog", "v1", "--channel", "old")
	a.turnOn("migrate-fail")
	a.failsToDeploy()
	contains(t, n.exits(1, "instance", "set", "blog", "--channel", "old"), "may have migrated", "nothing was changed")

	a.turnOff("migrate-fail")
	a.order("retry")
	contains(t, n.exits(0, "instance", "set", "blog", "--channel", "old"), "the migration of v2 is not undone")
}

func TestCancelledRetryFails(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.configure(`deploy.settle = "1h"`)
	a.turnOn("fail@v2")
	a.failsToDeploy()
	a.turnOff("fail@v2")
	retry := n.begin("retry", "blog")
	a.await("start", 3)
	a.order("stop")
	result := retry()
	equal(t, "exit status", result.Status, 1)
	contains(t, result.Stderr, "cancelled before it had settled")
}
