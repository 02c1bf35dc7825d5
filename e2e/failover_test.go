package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const failsOver = "data.failover = true"

func (a *app) awaitArmed() {
	a.t.Helper()
	eventually(a.t, "another node would take it over", func() bool { f := a.status().Failover; return f != nil && f.Armed })
}

// awaitTakenFrom returns once an instance is held by another node.
func (a *app) awaitTakenFrom(m *member) {
	a.t.Helper()
	eventually(a.t, "it has been taken over", func() bool { s := a.status(); return s.Node != m.name && s.Incomplete == nil })
}

// assertOneWriterAtATime checks that no launch acknowledged a request that was sent after another had acknowledged its first.
func assertOneWriterAtATime(t *testing.T, samples []sample) {
	t.Helper()
	samples = slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return !s.isServed() })
	slices.SortFunc(samples, func(a, b sample) int { return a.ended.Compare(b.ended) })
	var launches []string
	began := make(map[string]time.Time)
	for _, s := range samples {
		launch := s.header.Get("App-Launch")
		if !slices.Contains(launches, launch) {
			launches, began[launch] = append(launches, launch), s.ended
		} else if latest := launches[len(launches)-1]; launch != latest && s.sent.After(began[latest]) {
			t.Fatalf("launch %s acknowledged request %d after %s had taken over", launch, s.number, latest)
		}
	}
	if len(launches) < 2 {
		t.Fatalf("only the launches %q acknowledged anything", launches)
	}
}

func TestLostOwnerIsReplacedAndLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	for how, outage := range map[string]struct{ lose, bringBack func(*member) }{
		"killed":      {func(m *member) { m.Kill() }, func(m *member) { m.start() }},
		"partitioned": {(*member).partition, func(m *member) { m.cluster.heal() }},
		"paused":      {(*member).pause, (*member).resume},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, "--lease", "4s")
			survivor, owner := c.nodes[0], c.nodes[1]
			l := survivor.ledger("shop", replicated, failsOver)
			l.moveTo(owner)
			l.awaitArmed()
			load := l.startStoringThrough(c.nodes...)
			load.awaitServed()

			outage.lose(owner)
			l.awaitTakenFrom(owner)
			l.store(-1)
			outage.bringBack(owner)
			c.awaitAllUp()
			l.on(owner).store(-2)
			load.awaitServed()
			samples, stored := load.stop(), l.counts()

			assertOneWriterAtATime(t, samples)
			check.Equal(t, "writes since the takeover", []int{stored[-1], stored[-2]}, []int{1, 1})
			for _, s := range samples {
				if stored[s.number] > 1 || stored[s.number] == 0 && s.isServed() {
					t.Fatalf("request %d was stored %d times: %v", s.number, stored[s.number], s.reply)
				}
			}
			if how == "killed" { // Otherwise it may have stopped the app, and sent a whole copy, in time.
				check.Equal(t, "its own copy is kept", check.Exists(filepath.Join(l.pullSetAside(), "ledger.db")), true)
			}
			owner.assertNothingRuns()
		})
	}
}

func TestOwnerThatIsNotDurableHandsItsDataOverIfNothingHasBeenWrittenSince(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "--lease", "4s")
	survivor, owner := c.nodes[0], c.nodes[1]
	l := survivor.ledger("shop", replicated, failsOver, "data.durable = false", `data.sync_every = "1h"`)
	l.moveTo(owner)
	l.order("sleep")
	eventually(t, "the copy is current", func() bool { return l.status().Replication.Current })
	woke := time.Now()
	l.order("wake")
	eventually(t, "the only round of this hour is over", func() bool { return l.status().Replication.CopiedAt.After(woke) })
	l.awaitArmed()
	l.store(1)
	owner.powerOff()
	l.awaitTakenFrom(owner)
	l.assertHas("", "")
	owner.start()
	check.Contains(t, l.awaitEvent(lifecycle.Restored, 1).Detail, "handed over its data")
	l.assertHas("1", "")
}

func TestDeletedDataIsGoneFromTheNodeThatHadItBeforeAFailover(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"after it is back", "while it is away"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 2, "--lease", "4s")
			survivor, owner := c.nodes[0], c.nodes[1]
			l := survivor.ledger("shop", replicated, failsOver)
			l.moveTo(owner)
			l.store(1)
			l.snapshot()
			l.awaitArmed()
			l.awaitStreamed()
			owner.powerOff()
			l.awaitTakenFrom(owner)
			if when == "after it is back" {
				owner.start()
				c.awaitAllUp()
				l.awaitEvent(lifecycle.SetAside, 1)
				survivor.run("rm", "shop", "--delete-data", "--yes")
			} else {
				check.Contains(t, survivor.Try("", "rm", "shop", "--delete-data", "--yes").Stderr, owner.name, "once it is back")
				owner.start()
				c.awaitAllUp()
			}
			for _, m := range c.nodes {
				eventually(t, "nothing of it is on "+m.name, func() bool {
					apps := filepath.Join(m.State(), "apps", "shop")
					return len(slices.Concat(filesIn(t, apps+"/data"), filesIn(t, apps+"/aside"), filesIn(t, m.private("snapshots")))) == 0
				})
			}
			l.deploy()
			l.assertHas("", "")
			check.Equal(t, "a namesake's events of the failover", len(l.eventsOf(lifecycle.SetAside))+len(l.eventsOf(lifecycle.Moved)), 0)
		})
	}
}

func TestDeletedDataLeavesTheBucketThoughItsNodeNeverComesBack(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "--lease", "4s")
	survivor, owner := c.nodes[0], c.nodes[1]
	l := survivor.ledger("shop", replicated)
	l.moveTo(owner)
	l.store(1)
	l.awaitStreamed()
	owner.powerOff()
	check.Contains(t, survivor.Try("", "rm", "shop", "--delete-data", "--yes").Stderr, "once it is back")
	copies := filepath.Join(c.Bucket, "instances")
	check.Equal(t, "the bucket has it", len(filesIn(t, copies)) > 0, true)
	survivor.run("node", "rm", owner.name, "--force")
	eventually(t, "the bucket has nothing of it", func() bool { return !check.Exists(copies) })
}

func TestNewOwnerFiresTheTimersAndPinnedInstancesStay(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "--lease", "4s")
	survivor, owner := c.nodes[0], c.nodes[1]
	a, pinned := survivor.deploy("blog", replicated, failsOver), survivor.ledger("shop", replicated)
	a.moveTo(owner)
	pinned.moveTo(owner)
	pinned.store(1)
	pinned.order("sleep")
	a.awaitArmed()
	a.turnOn("hold")
	a.caller().setOnce("remind", time.Now().Add(time.Second), "/tick")
	owner.powerOff()
	a.turnOff("hold")

	a.awaitTakenFrom(owner)
	a.data = ""
	a.awaitTick(1)
	eventually(t, "the timer is done", func() bool { return len(a.timers()) == 0 })
	check.Equal(t, "the pinned one", pinned.status().Node+" "+string(pinned.status().Phase), "n2 "+string(types.PhaseUnknown))

	check.Contains(t, survivor.exits(1, "node", "drain", "n2"), "--force")
	check.Contains(t, survivor.exits(1, "node", "rm", "n1", "--force"), "n1 is running")
	check.Contains(t, survivor.run("node", "rm", "n2", "--force"), "gave 1 instance")
	pinned.assertHas("1", "")
}

func TestWithEtcdStoppedPinnedInstancesWakeAndTickAndFencedOnesStop(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "--lease", "4s")
	edge, owner := c.nodes[0], c.nodes[1]
	pinned, fenced := edge.deploy("blog"), edge.ledger("shop", replicated, failsOver, `wake.max_wait = "3s"`)
	pinned.moveTo(owner)
	fenced.moveTo(owner)
	fenced.order("wake") // A request would give up on a slow wake, since max_wait is short.
	fenced.store(1)
	fenced.awaitArmed()
	caller := pinned.caller()
	pinned.order("sleep")
	before, err := c.Etcd.LastWrite()
	check.OK(t, err)
	fenced.order("sleep")
	fenced.get("/") // The request starts the wake, even if it gives up before the end.
	fenced.awaitPhase(lifecycle.PhaseAwake)
	fenced.store(2)
	pinned.visit("/")
	pinned.order("sleep")
	after, err := c.Etcd.LastWrite()
	check.OK(t, err)
	check.Equal(t, "writes to etcd by requests, wakes and sleeps", after-before, 0)

	c.Etcd.Stop()
	eventually(t, "the fenced one has stopped", func() bool { return fenced.status().Phase != lifecycle.PhaseAwake })
	answered(t, fenced.post("/?n=3", ""), http.StatusServiceUnavailable, "no-etcd")
	check.Contains(t, fenced.order("status"), "its node cannot reach etcd")
	owner.restart()
	edge.awaitStates("n1 up, n2 up")
	caller.setOnce("remind", time.Now(), "/tick")
	pinned.awaitTick(1)
	pinned.order("sleep")
	pinned.visit("/")
	check.Contains(t, edge.exits(1, "move", "blog", "n1"), "cannot be reached")

	check.OK(t, c.Etcd.Start())
	eventually(t, "the fenced one serves again", func() bool { return fenced.get("/").isServed() })
	fenced.assertHas("1 2", "")
}

func TestFailoverIsNotArmedWhileNoNodeWouldTakeOver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	owner := c.nodes[0]
	owner.database("db")
	web, blog := owner.deploy("web", needsDB, replicated, failsOver), owner.deploy("blog", replicated, failsOver)
	blog.moveTo(owner)
	blog.awaitArmed()
	awaitReason := func(a *app, reason string) {
		eventually(t, "status says that "+reason, func() bool { return strings.Contains(a.order("status"), reason) })
	}
	awaitReason(web, "it must stay with db")
	owner.run("node", "drain", "n2")
	awaitReason(blog, "n2 is drained")
}
