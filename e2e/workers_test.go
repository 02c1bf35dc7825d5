package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const unlistened = `listen = "none"`

func worker(always bool) string {
	return fmt.Sprintf(`worker = [{ name = "queue", command = %s, always = %t }]`, testAppAs("worker"), always)
}

func (a *app) assertWorkers(want string) {
	a.t.Helper()
	check.Equal(a.t, "workers of "+a.name, a.sequence("worker", "worker-exit", "overlap"), want)
}

func TestWorkerFollowsItsInstance(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", worker(false))
		first := a.await("worker", 1)
		a.order("sleep")
		eventually(t, "the worker has gone", func() bool { return !alive(first.pid) })
		a.visit("/")
		second := a.await("worker", 2)

		n.kill()
		n.start()
		a.visit("/")
		check.Equal(t, "the worker is adopted", alive(second.pid), true)
		a.order("stop")
		a.assertWorkers("worker worker-exit worker worker-exit")
		n.assertNothingRuns()
	})
}

func TestAlwaysWorkerRunsWhileTheInstanceSleeps(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog", worker(true))
	first := a.await("worker", 1)
	n.kill()
	n.start()
	check.Equal(t, "the worker is adopted", alive(first.pid), true)
	n.stop()
	a.assertWorkers("worker worker-exit")
	n.start()
	a.await("worker", 2)
	a.order("stop")
	a.assertWorkers("worker worker-exit worker worker-exit")
	a.assertLife("start signal exit")
	a.order("start")
	a.await("worker", 3)
}

func TestCrashedWorkerRestarts(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", worker(false))
	first := a.await("worker", 1)
	check.OK(t, syscall.Kill(first.pid, syscall.SIGKILL))
	check.Equal(t, "release", a.await("worker", 2).detail, first.detail)
	check.Contains(t, a.awaitEvent(lifecycle.Crashed, 1).Detail, "worker queue")
	a.assertLife("start")
}

func TestHoldSwapWaitsForTheOldWorker(t *testing.T) {
	t.Parallel()
	for _, always := range []bool{false, true} {
		t.Run(fmt.Sprint("always=", always), func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			a := n.deploy("blog", byHold, worker(always))
			a.await("worker", 1)
			a.turnOn("worker-linger")
			check.Write(t, a.dir, "change", "")
			deploy := n.begin("deploy", a.dir)
			a.await("worker-signal", 1)
			a.await("exit", 1)
			a.turnOff("worker-linger")
			check.Equal(t, "exit status", deploy().Status, 0)
			check.Equal(t, "release", a.await("worker", 2).detail, a.await("start", 2).detail)
			check.Equal(t, "order", a.sequence("start", "worker-exit"), "start worker-exit start")
			a.assertWorkers("worker worker-exit worker")
		})
	}
}

func TestSelfEarnsNoCreditAndNeverWakes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", sweep(rarely, `path = "/tick"`))
	c := a.caller()
	a.order("sleep")
	c.expect(http.StatusServiceUnavailable, http.MethodGet, "/self/", "")
	a.assertLife("start signal exit")

	a.turnOn("hold")
	run := n.begin("schedule", "run", a.name, "sweep")
	a.await("tick", 1)
	check.Contains(t, c.expect(http.StatusOK, http.MethodGet, "/self/request?x=1", ""), " /request?x=1 host="+a.host)
	a.turnOff("hold")
	run()
	a.awaitPhase(lifecycle.PhaseAsleep)
}

func TestAppWithNoListener(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("bot", unlistened, "command = "+testAppAs("worker"))
	a.await("worker", 1)
	check.Equal(t, "hosts", len(a.status().Hosts), 0)
	check.Equal(t, "a visitor's status", a.get("/").status, http.StatusNotFound)
	a.awaitAwakeFor(lifecycle.AwakeNeverSleeps)
	n.stop()
	n.start()
	a.await("worker", 2)
}

func TestOneShotSettles(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("once", unlistened, "command = "+testAppAs("job"), `deploy.settle = "1h"`)
	a.awaitPhase(lifecycle.PhaseAsleep)
	s := a.status()
	check.Equal(t, "good release", s.Good, s.Installed)
	check.Equal(t, "failure", s.Failure, nil)
	check.Equal(t, "runs", a.count("job"), 1)
}

func TestAppWithOnlyAJob(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("backup")
	check.Write(t, a.dir, "torpor.toml", strings.Join([]string{
		`name = "backup"`, unlistened, `deploy.settle = "0s"`, fmt.Sprintf("env.SWITCHES = %q", a.switches), sweep(rarely, "command = "+testAppAs("job")),
	}, "\n"))
	a.deploy()
	a.order("sleep")
	n.run("schedule", "run", a.name, "sweep")
	check.Equal(t, "runs", a.count("job-end"), 1)
	a.awaitPhase(lifecycle.PhaseAsleep)
	n.assertNothingRuns()
}

func TestJobReportsItsStatusAndOutput(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog", sweep(rarely, "command = "+testAppAs("job")))
	n.run("schedule", "run", a.name, "sweep")
	check.Equal(t, "schedule", a.await("job", 1).detail, "sweep")
	eventually(t, "the job's output is logged", func() bool { return strings.Contains(a.order("logs"), "the job has begun") })
	a.awaitPhase(lifecycle.PhaseAsleep)

	a.turnOn("job-fail")
	check.Contains(t, n.exits(1, "schedule", "run", a.name, "sweep"), "7")
	timer := a.timers()[0]
	check.Equal(t, "last status", timer.LastStatus, new(7))
	check.Equal(t, "outcomes", []journal.Outcome{timer.Runs[0].Outcome, timer.Runs[1].Outcome}, []journal.Outcome{journal.Failed, journal.Done})
}

func TestJobIsAdopted(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.sleeper("blog", sweep(rarely, "command = "+testAppAs("job")))
		a.turnOn("hold")
		run := n.begin("schedule", "run", a.name, "sweep")
		a.await("job", 1)
		began := time.Now().Unix()
		check.Contains(t, a.refusesSleep(), "sweep")
		n.kill()
		run()
		n.start()
		check.Contains(t, a.awaitAwakeFor(lifecycle.AwakeJob), "sweep")
		eventually(t, "another run would be another occurrence", func() bool { return time.Now().Unix() > began })
		n.exits(1, "schedule", "run", a.name, "sweep")
		a.turnOff("hold")
		eventually(t, "the job holds it no more", func() bool { return !slices.Contains(a.awakeBecause(), lifecycle.AwakeJob) })
		check.Equal(t, "runs", a.sequence("job", "job-end"), "job job-end")
	})
}

func TestJobThatIsCutShortIsNotDoneThoughItExitsCleanly(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", byHold, `deploy.drain = "0s"`, sweep(rarely, `command = "trap 'exit 0' TERM; echo trapped; sleep 60 & wait"`))
	run := n.begin("schedule", "run", a.name, "sweep")
	eventually(t, "the job is under way", func() bool { return strings.Contains(a.order("logs"), "trapped") })
	a.order("restart")
	check.Contains(t, run().Stderr, "cut short")
	check.Equal(t, "outcome", a.timers()[0].Runs[0].Outcome, journal.Unreached)
}
