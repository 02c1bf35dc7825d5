package supervisor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestOverlapNeverRunsTheWorkersOfTwoReleases(t *testing.T) {
	t.Parallel()
	for _, always := range []bool{false, true} {
		t.Run(fmt.Sprint("always=", always), func(t *testing.T) {
			fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
				a := n.Deploy("blog", fakenode.Worker(always), `stop.grace = "10m"`)
				a.Order("wake")
				a.Await("worker", 1)
				a.TurnOn("worker-linger")
				deploy := a.BeginDeploy()
				a.Await("worker-signal", 1)
				a.AwaitServing(2)
				a.AssertServes("v2")
				check.Equal(t, "good release while its worker is owed", a.Status().Good, 1)
				a.TurnOff("worker-linger")
				check.Equal(t, "exit status", deploy.Wait().Status, 0)
				a.Await("worker", 2)
				check.Equal(t, "workers", a.Story("worker", "worker-exit"), "worker v1, worker-exit v1, worker v2")
			})
		})
	}
}

func TestWorkerThatCrashesFailsTheReleaseAndTheOldWorkerReturns(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Worker(false))
		a.Await("worker", 1)
		old := a.Visit("/").PID()
		a.Configure(fakenode.Worker(false), fakenode.Unsettling)
		a.TurnOn("worker-fail@v2")
		check.Contains(t, a.FailsToDeploy(), "worker queue", "the worker was told to fail", "v1 is serving")
		check.Equal(t, "process", a.Visit("/").PID(), old)
		a.Await("worker", 3)
		check.Equal(t, "workers", a.Story("worker", "worker-exit"), "worker v1, worker-exit v1, worker v2, worker v1")
	})
}

func TestJobFinishesUndisturbedByAnOverlap(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", `deploy.drain = "0s"`, fakenode.Sweep(fakenode.Rarely, `command = ["job"]`))
		a.TurnOn("hold")
		run := n.Begin("schedule", "run", a.Name, "sweep")
		a.Await("job", 1)
		a.Deploy()
		a.Await("exit", 1)
		a.TurnOff("hold")
		check.Equal(t, "exit status", run.Wait().Status, 0)
		n.Run("schedule", "run", a.Name, "sweep")
		check.Equal(t, "jobs", a.Story("job", "job-end"), "job v1, job-end v1, job v2, job-end v2")
	})
}

func TestHoldMigratesOnlyOnceAJobHasFinished(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Migrating, `deploy.drain = "1h"`, fakenode.Sweep(fakenode.Rarely, `command = ["job"]`))
		a.TurnOn("hold")
		run := n.Begin("schedule", "run", a.Name, "sweep")
		a.Await("job", 1)
		deploy := a.BeginDeploy()
		a.AwaitReason(lifecycle.AwakeSwap)
		a.TurnOff("hold")
		check.Equal(t, "exit statuses", []int{run.Wait().Status, deploy.Wait().Status}, []int{0, 0})
		check.Equal(t, "order", a.Story("job-end", "migrate"), "migrate v1, job-end v1, migrate v2")
		a.AssertNeverShared()
	})
}

func TestSchedulesFollowTheReleaseThatRunsAndHostsTheInstalledOne(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Sweep(fakenode.Rarely, `path = "/tick"`))
		a.Configure(strings.Replace(fakenode.Sweep(fakenode.Rarely, `path = "/tick"`), "sweep", "digest", 1), `hosts = ["www.example.com"]`)
		scheduled := func(want string) {
			t.Helper()
			fakenode.Eventually(t, "the only schedule is "+want, func() bool {
				timers := a.Timers()
				return len(timers) == 1 && timers[0].Name == want
			})
			n.Run("schedule", "run", a.Name, want)
			check.Equal(t, "outcome", a.Timers()[0].Runs[0].Outcome, journal.Done)
		}

		a.TurnOn("fail@v2")
		a.FailsToDeploy()
		scheduled("sweep")
		check.Equal(t, "release behind the new host", fakenode.Served(t, n.Get("www.example.com")).Release(), "v1")
		a.Order("sleep")
		n.Stop()
		n.Start()
		scheduled("sweep")

		a.TurnOff("fail@v2")
		a.Order("retry")
		scheduled("digest")
		check.Equal(t, "ticks", a.Story("tick"), "tick v1, tick v1, tick v2")
	})
}
