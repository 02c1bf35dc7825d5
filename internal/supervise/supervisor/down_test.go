package supervisor_test

import (
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestMarkerKeepsTheOldReleaseFromEveryRole(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Downed("blog", fakenode.Worker(true), fakenode.Sweep(fakenode.Rarely, `command = ["job"]`))
		roles := []string{"start", "migrate", "worker", "job"}
		before := a.Story(roles...)
		for range 2 {
			a.AssertDown(2)
			for _, args := range [][]string{
				{"wake", "blog"}, {"restart", "blog"}, {"exec", "blog", "--", "job"}, {"schedule", "run", "blog", "sweep"},
			} {
				check.Contains(t, n.Exits(1, args...), "down")
			}
			check.Contains(t, n.Exits(1, "promote", "blog", "v1"), "may have migrated", "torpor rollback blog v1")
			a.Order("stop")
			n.Try("", "start", "blog") // The command lifts the stop, and the instance stays down.
			n.AssertNothingRuns()
			n.Kill()
			n.Start()
		}
		check.Contains(t, n.Try("", "env", "set", "blog", "KEY=1").Stderr, "does not lift", "torpor retry blog")
		a.AssertDown(2)
		check.Equal(t, "what has run", a.Story(roles...), before)

		workers := a.Count("worker")
		check.Contains(t, n.Exits(0, "rollback", "blog"), "the migration of v2 is not undone")
		a.AssertServes("v1")
		check.Equal(t, "release of the worker", a.Await("worker", workers+1).Release, "v1")
		check.Equal(t, "migrations", a.Story("migrate"), "migrate v1, migrate v2")
		a.AssertNeverShared()
	})
}

func TestHoldReleaseThatCrashesBeforeSettlingDoesNotFallBack(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Configure(fakenode.ByHold, fakenode.Unsettling)
		a.Deploy("--detach")
		a.AwaitServing(2)
		a.Post("/crash", "")
		a.AwaitEvent(lifecycle.Halted, 1)
		a.AssertDown(2)
		a.AssertStory("start v1, exit v1, start v2")
	})
}

func TestInstanceWithNoGoodReleaseKeepsTrying(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog", fakenode.Migrating)
		a.TurnOn("fail")
		check.Lacks(t, a.FailsToDeploy(), "is down")
		fakenode.Answered(t, a.Get("/"), http.StatusServiceUnavailable, "wake-failed")
		a.TurnOff("fail")
		fakenode.Eventually(t, "it serves", func() bool { return a.Get("/").IsServed() })
		a.AwaitGood(1)
		check.Equal(t, "migrations", a.Count("migrate"), 1)
	})
}
