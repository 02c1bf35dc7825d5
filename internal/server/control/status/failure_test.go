package status_test

import (
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestFailedMigrationLeavesTheInstanceDownAndTellsItsWaiters(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Migrating)
		a.TurnOn("migrate-hold")
		a.TurnOn("migrate-fail")
		deploy := a.BeginDeploy()
		a.Await("migrate", 2)
		waiter := a.BeginVisit("/")
		a.AwaitWaiting(1)
		a.TurnOff("migrate-hold")

		fakenode.Answered(t, waiter(), http.StatusServiceUnavailable, "down")
		result := deploy.Wait()
		check.Equal(t, "exit status", result.Status, 1)
		check.Contains(t, result.Stderr, "the migration was told to fail", "blog is down", "`torpor rollback blog v1`", "`torpor retry blog`")
		check.Contains(t, a.Order("why"), "down", "torpor rollback blog v1")
		a.AssertDown(2)

		a.TurnOff("migrate-fail")
		a.Order("retry")
		a.AssertServes("v2")
		a.AssertStory("migrate v1, start v1, exit v1, migrate v2, migrate v2, start v2")
	})
}

func TestFailedDeployShowsTheOutputAndTheNextOneRepairsIt(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		const broken = `env.BROKEN = "1"`
		a := n.App("blog", broken)
		check.Contains(t, n.Exits(1, "deploy", a.Dir), "v1 did not start", "told to fail", "Nothing serves blog", "torpor logs blog")
		fakenode.Answered(t, a.Get("/"), http.StatusServiceUnavailable, "wake-failed")
		a.Configure()
		a.Deploy()
		a.AssertServes("v2")

		a.Configure(broken)
		check.Contains(t, n.Exits(1, "deploy", a.Dir), "v3 did not start", "told to fail", "v2 is serving", "torpor promote blog v3 --retry")
		a.AssertServes("v2")
		a.Configure()
		a.Deploy()
		a.AssertServes("v4")
	})
}

func TestAppThatExitsWhileStartingFailsItsVisitorAndSaysWhy(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog", `wake.max_wait = "10m"`)
		a.TurnOn("fail")
		r := a.Get("/")
		fakenode.Answered(t, r, http.StatusServiceUnavailable, "wake-failed")
		check.Lacks(t, r.Body, "told to fail")
		check.Contains(t, a.Order("why"), "v1 did not start", "status 1", "told to fail")
		check.Contains(t, a.Order("logs"), "told to fail", "status 1")
		check.Contains(t, a.Order("status"), "told to fail")
		a.AssertHistory("wake sleep fail")

		a.TurnOff("fail")
		a.Visit("/")
		a.AssertHistory("wake sleep fail wake")
		check.Equal(t, "failure", a.Status().Failure, nil)
	})
}
