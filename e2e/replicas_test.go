package e2e

import (
	"fmt"
	"net/http"
	"runtime"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func scalesAtOnce(metric string, target float64, downAfter string) string {
	return fmt.Sprintf(`scale = { max = 3, metric = %q, target = %v, interval = "150ms", up_after = "0s", down_after = %q }`, metric, target, downAfter)
}

func (a *app) awaitReplicas(count int) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%s has %d replicas", a.name, count), func() bool { return *a.status().Replicas == count })
}

// servers returns the processes that answer some requests, made one at a time.
func (a *app) servers() map[int]bool {
	a.t.Helper()
	pids := make(map[int]bool)
	for range 12 {
		pids[a.visit("/").pid()] = true
	}
	return pids
}

func TestRequestGoesToTheLeastLoadedReplica(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", "scale.min = 2")
	check.Equal(t, "replicas", *a.status().Replicas, 2)
	check.Equal(t, "servers at rest", len(a.servers()), 2)
	finish := a.beginSlow("text/plain")
	others := make(map[int]int)
	for range 12 {
		// The node may count a request for a moment after its answer, which makes a tie.
		eventually(t, "one request is in flight", func() bool { return *a.status().InFlight == 1 })
		others[a.visit("/").pid()]++
	}
	check.Equal(t, "servers while one is busy", len(others), 1)
	a.turnOff("hold")
	finish()
}

func TestReplicasFollowTheLoadAndLoseNoRequest(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", scalesAtOnce("concurrency", 1.5, "300ms"))
	posts := a.startPosting(1)
	var slow []func()
	for range 5 {
		slow = append(slow, a.beginSlow("text/plain"))
	}
	a.awaitReplicas(3)
	a.turnOff("hold")
	for _, finish := range slow {
		finish()
	}
	a.awaitReplicas(1)
	a.await("exit", 2)
	posts.awaitServed()
	a.assertDeliveredOnce(posts.stop())
	check.Contains(t, a.order("events"), "replicas")
	check.Lacks(t, a.history(), "crash")
}

func TestWakeStartsTheRecordedNumberOfReplicas(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", scalesAtOnce("concurrency", 1, "1h"))
	first, second := a.beginSlow("text/plain"), a.beginSlow("text/plain")
	a.awaitReplicas(2)
	a.turnOff("hold")
	first()
	second()
	a.order("sleep")
	n.assertNothingRuns()
	n.stop()
	n.start()
	a.order("wake")
	check.Equal(t, "replicas and starts", []int{*a.status().Replicas, a.count("start")}, []int{2, 4})
}

func TestCrashedReplicaIsReplacedWhileTheOtherServes(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", "scale.min = 2", `scale.interval = "150ms"`)
	victim, survivor := a.await("start", 1).pid, a.await("start", 2).pid
	a.turnOn("deaf")
	check.OK(t, syscall.Kill(victim, syscall.SIGKILL))
	a.awaitGone(victim)
	check.Equal(t, "servers", a.servers(), map[int]bool{survivor: true})
	replacement := a.await("start", 3).pid
	a.awaitAwakeFor(lifecycle.AwakeScaling)
	a.turnOff("deaf")
	a.awaitReplicas(2)
	check.Equal(t, "servers", a.servers(), map[int]bool{survivor: true, replacement: true})
	a.assertHistory("wake crash")

	check.OK(t, syscall.Kill(survivor, syscall.SIGKILL))
	check.OK(t, syscall.Kill(replacement, syscall.SIGKILL))
	a.awaitGone(survivor)
	a.awaitGone(replacement)
	a.visit("/")
}

func TestSetOfReplicasIsSwappedUnderLoad(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", "scale.min = 2")
	posts := a.startPosting(4)
	a.configure("scale.min = 3")
	a.deploy()
	a.await("exit", 2)
	check.Equal(t, "replicas", *a.status().Replicas, 3)

	a.turnOn("fail@v3")
	check.Contains(t, n.exits(1, "deploy", a.dir), "told to fail")
	a.assertServes("v2")
	a.configure()
	a.deploy()
	a.await("exit", 5)
	posts.awaitServed()
	a.assertDeliveredOnce(posts.stop())
	check.Equal(t, "servers", len(a.servers()), 1)
}

func TestReplicasAreAdoptedAndOneThatDiedMeanwhileIsReplaced(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", "scale.min = 3", `scale.interval = "150ms"`)
	before, victim := a.servers(), a.await("start", 1).pid
	n.kill()
	n.start()
	a.awaitReplicas(3)
	check.Equal(t, "servers", a.servers(), before)

	n.kill()
	check.OK(t, syscall.Kill(victim, syscall.SIGKILL))
	a.awaitGone(victim)
	n.start()
	delete(before, victim)
	before[a.await("start", 4).pid] = true
	a.awaitReplicas(3)
	check.Equal(t, "servers", a.servers(), before)
	a.order("sleep")
	n.assertNothingRuns()
}

func TestEachMetricAddsReplicas(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	metrics := []string{"rps"}
	if runtime.GOOS == "linux" { // Elsewhere processes are not measured.
		metrics = append(metrics, "cpu", "memory")
	}
	for _, metric := range metrics {
		a := n.deploy(metric, scalesAtOnce(metric, 0.01, "1h"))
		posts := a.startPosting(2)
		a.awaitReplicas(3)
		a.assertDeliveredOnce(posts.stop())
	}
}

func TestReplicasShareADependencyAndSleepOnceTheAppAgrees(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db := n.database("db")
	a := n.deploy("blog", "scale.min = 2", needsDB, `sleep.idle_command = "test -e $SWITCHES/idle"`,
		`schedule = [{ name = "sweep", every = "24h", path = "/tick" }]`)
	n.run("schedule", "run", "blog", "sweep")
	check.Equal(t, "ticks", a.count("tick"), 1)
	address := a.addressOf("DB")
	n.kill()
	n.start()
	a.awaitReplicas(2)
	assertGreets(t, address, "db")
	check.Contains(t, n.exits(1, "sleep", "blog"), "idle_command")
	a.turnOn("idle")
	a.order("sleep")
	db.sleepOnceUnneeded()
	n.assertNothingRuns()
}

func TestReplicaThatFailsInAWakeFailsItAndLeavesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog", "scale.min = 2")
	a.turnOn("jealous")
	answered(t, a.get("/"), http.StatusServiceUnavailable, "wake-failed")
	a.awaitPhase(lifecycle.PhaseAsleep)
	n.assertNothingRuns()
	check.Contains(t, a.order("status"), "the data is locked")
}
