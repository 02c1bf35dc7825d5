package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestRequestsResetTheIdleClockThenItSleepsAndWakes(t *testing.T) {
	t.Parallel()
	quick(t)
	const idle = 500 * time.Millisecond
	a := startNode(t).deploy("blog", `sleep.idle = "500ms"`, `sleep.ignore = [{ path = "/healthz" }]`)
	monitor := startSampler(t, 1, func(int) reply { return a.get("/healthz") })

	visitor := a.startPosting(1)
	time.Sleep(3 * idle)
	visitor.awaitServed()
	visits := visitor.stop()
	a.assertDeliveredOnce(visits)
	// A stalled machine may leave a whole window between two visits.
	for i, next := range visits[1:] {
		if next.pid() != visits[i].pid() {
			atLeast(t, "gap across a sleep", next.ended.Sub(visits[i].sent), idle)
		}
	}

	a.awaitPhase(lifecycle.PhaseAsleep)
	last, slept := visits[len(visits)-1], a.lastEvent()
	check.Equal(t, "cause of the sleep", slept.Cause, lifecycle.ByIdleness)
	atLeast(t, "time from the last visit to the sleep", slept.At.Sub(last.sent), idle)
	a.node.assertNothingRuns()

	woken := a.visit("/")
	check.Contains(t, woken.header.Get("Server-Timing"), "wake;dur=")
	check.Equal(t, "same process", woken.pid() == last.pid(), false)
	a.awaitPhase(lifecycle.PhaseAsleep)
	a.assertHistory(strings.TrimSpace(strings.Repeat("wake sleep ", a.count("start"))))
	for _, s := range monitor.stop() {
		if !s.isServed() {
			answered(t, s.reply, http.StatusOK, "ignored")
		}
	}
}

func TestWakeThatOutlivesItsNodeIsProbedAndNotRepeated(t *testing.T) {
	t.Parallel()
	quick(t)
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.sleeper("blog", `wake.page_after = "100ms"`)
		a.turnOn("unready")
		visitor := startSampler(t, 2, func(int) reply { return a.get("/", browser...) })
		started := a.await("listen", 2)
		visitor.await("the waking page is shown", reply.isWakingPage)

		killed := time.Now()
		n.kill()
		n.start()
		restarted := time.Now()
		visitor.await("the waking page is shown again", reply.isWakingPage)
		recovered := time.Now()
		a.turnOff("unready")
		visitor.awaitServed()

		unanswered := 0
		for _, s := range visitor.stop() {
			switch {
			case s.isWakingPage(), s.isServed() && s.ended.After(recovered) && s.pid() == started.pid:
			case s.err != nil && s.ended.After(killed) && s.sent.Before(restarted):
				unanswered++
			default:
				t.Errorf("request %d: %v", s.number, s.reply)
			}
		}
		t.Logf("%d requests failed while no node ran", unanswered)
		a.assertLife("start signal exit start")
		a.assertHistory("wake sleep adopt wake")
	})
}

const (
	breakJournal  = `CREATE TRIGGER fault BEFORE INSERT ON facts BEGIN SELECT RAISE(ABORT, 'injected fault'); END`
	repairJournal = `DROP TRIGGER fault`
)

func TestJournalFaultBeforeTheSignalLeavesTheSameProcessServing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.assertHistory("wake")
	n.execSQL("journal.db", breakJournal)
	check.Contains(t, a.refusesSleep(), "injected fault")

	// A visitor may cancel a sleep before the journal is tried. Each sleep must fail for one reason or the other.
	visitor := a.startPosting(2)
	visitor.awaitServed()
	eventually(t, "a sleep among visitors meets the fault", func() bool { return strings.Contains(a.refusesSleep(), "injected fault") })
	visitor.awaitServed()
	samples := visitor.stop()
	a.assertDeliveredOnce(samples)
	a.assertLife("start")
	a.assertHistory("wake")

	n.execSQL("journal.db", repairJournal)
	a.order("sleep")
	a.assertLife("start signal exit")
	a.assertHistory("wake sleep")
}

func TestIdleInstanceSleepsOnlyOnceTheJournalCanRecordIt(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("autosleep", "off")
	a := n.deploy("blog", `sleep.idle = "100ms"`)
	a.assertHistory("wake")
	n.execSQL("journal.db", breakJournal)
	n.run("autosleep", "on")

	eventually(t, "the fault keeps it awake", func() bool { return slices.Contains(a.awakeBecause(), lifecycle.AwakeJournal) })
	a.visit("/")
	a.assertLife("start")

	n.execSQL("journal.db", repairJournal)
	a.awaitPhase(lifecycle.PhaseAsleep)
	a.assertLife("start signal exit")
	a.assertHistory("wake sleep")
}

func TestDeploysARollbackAndAReleaseThatNeverGetsReadyLoseNoWrite(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	a := n.deploy("blog", `deploy.settle = "20ms"`)
	visitors := a.startPosting(4)
	awaitServedBy := func(release int) {
		t.Helper()
		visitors.await(fmt.Sprintf("v%d takes a write", release), func(r reply) bool { return r.release() == fmt.Sprint("v", release) })
	}
	for release := 2; release <= 21; release++ {
		mode := []rollout.Mode{rollout.Overlap, rollout.Hold}[release%2]
		a.deploy("--swap", string(mode))
		a.assertSwappedBy(mode)
		awaitServedBy(release)
	}
	a.order("rollback")
	awaitServedBy(20)

	// This overlap release comes first because a release that follows a skipped hold release is held too.
	a.deploy()
	a.configure(`ready.timeout = "500ms"`)
	a.turnOn("unready@v23")
	check.Contains(t, a.failsToDeploy(), "v23 did not start", "v22 is serving")
	awaitServedBy(22)

	a.assertDeliveredOnce(visitors.stop())
	check.Lacks(t, a.story("delivery"), "v23")
}
