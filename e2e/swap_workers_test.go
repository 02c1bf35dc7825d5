package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/journal"
)

func TestOverlapNeverRunsTheWorkersOfTwoReleases(t *testing.T) {
	t.Parallel()
	for _, always := range []bool{false, true} {
		t.Run(fmt.Sprint("always=", always), func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			a := n.deploy("blog", worker(always), longStopGrace)
			a.order("wake")
			a.await("worker", 1)
			a.turnOn("worker-linger")
			deploy := n.begin("deploy", a.dir)
			a.await("worker-signal", 1)
			a.awaitServing(2)
			a.assertServes("v2")
			equal(t, "good release while its worker is owed", a.status().Good, 1)
			a.turnOff("worker-linger")
			equal(t, "exit status", deploy().Status, 0)
			a.await("worker", 2)
			equal(t, "workers", a.story("worker", "worker-exit"), "worker v1, worker-exit v1, worker v2")
		})
	}
}

func TestWorkerThatCrashesFailsTheReleaseAndTheOldWorkerReturns(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", worker(false))
	a.await("worker", 1)
	old := a.visit("/").pid()
	a.configure(worker(false), unsettling)
	a.turnOn("worker-fail@v2")
	contains(t, a.failsToDeploy(), "worker queue", "the worker was told to fail", "v1 is serving")
	equal(t, "process", a.visit("/").pid(), old)
	a.await("worker", 3)
	equal(t, "workers", a.story("worker", "worker-exit"), "worker v1, worker-exit v1, worker v2, worker v1")
}

func TestJobFinishesUndisturbedByAnOverlap(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", `deploy.drain = "0s"`, sweep(rarely, "command = "+testAppAs("job")))
	a.turnOn("hold")
	run := n.begin("schedule", "run", a.name, "sweep")
	a.await("job", 1)
	a.deploy()
	a.await("exit", 1)
	a.turnOff("hold")
	equal(t, "exit status", run().Status, 0)
	n.run("schedule", "run", a.name, "sweep")
	equal(t, "jobs", a.story("job", "job-end"), "job v1, job-end v1, job v2, job-end v2")
}

func TestHoldMigratesOnlyOnceAJobHasFinished(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating(), `deploy.drain = "1h"`, sweep(rarely, "command = "+testAppAs("job")))
	a.turnOn("hold")
	run := n.begin("schedule", "run", a.name, "sweep")
	a.await("job", 1)
	deploy := n.begin("deploy", a.dir)
	a.awaitHold(lifecycle.AwakeSwap)
	a.turnOff("hold")
	equal(t, "exit statuses", []int{run().Status, deploy().Status}, []int{0, 0})
	equal(t, "order", a.story("job-end", "migrate"), "migrate v1, job-end v1, migrate v2")
	a.assertNeverShared()
}

func TestSchedulesFollowTheReleaseThatRunsAndHostsTheInstalledOne(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", sweep(rarely, `path = "/tick"`))
	a.configure(strings.Replace(sweep(rarely, `path = "/tick"`), "sweep", "digest", 1), `hosts = ["www.example.com"]`)
	scheduled := func(want string) {
		t.Helper()
		eventually(t, "the only schedule is "+want, func() bool {
			timers := a.timers()
			return len(timers) == 1 && timers[0].Name == want
		})
		n.run("schedule", "run", a.name, want)
		equal(t, "outcome", a.timers()[0].Runs[0].Outcome, journal.Done)
	}

	a.turnOn("fail@v2")
	a.failsToDeploy()
	scheduled("sweep")
	equal(t, "release behind the new host", served(t, n.get("www.example.com")).release(), "v1")
	a.order("sleep")
	n.stop()
	n.start()
	scheduled("sweep")

	a.turnOff("fail@v2")
	a.order("retry")
	scheduled("digest")
	equal(t, "ticks", a.story("tick"), "tick v1, tick v1, tick v2")
}

func TestAppWithNoListenerStopsFirstAndFallsBack(t *testing.T) {
	t.Parallel()
	settings := []string{unlistened, "command = " + testAppAs("worker")}
	a := startNode(t).deploy("bot", settings...)
	a.await("worker", 1)
	a.configure(append(settings, unsettling)...)
	a.turnOn("worker-fail@v2")
	contains(t, a.failsToDeploy(), "told to fail", "halted")
	a.await("worker", 3)
	equal(t, "runs", a.story("worker", "worker-exit"), "worker v1, worker-exit v1, worker v2, worker v1")
	a.assertNeverShared()
	s := a.status()
	equal(t, "marker", s.Marker, 0)
	equal(t, "reason not to overlap", s.Swap.Declined.Code, rollout.NoListener)
}
