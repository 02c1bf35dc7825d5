package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// interruptedDeploy is a deploy of v2 over a good v1, during which the node dies.
type interruptedDeploy struct {
	title string
	holds bool
	fault string // the switch that makes v2 fail, or empty if v2 is to succeed
}

func TestNodeKilledAtEveryPointOfADeploy(t *testing.T) {
	t.Parallel()
	for _, d := range []interruptedDeploy{
		{title: "overlap"},
		{title: "overlap that fails", fault: "fail@v2"},
		{title: "hold", holds: true},
		{title: "hold whose migration fails", holds: true, fault: "migrate-fail@v2"},
		{title: "hold whose server fails", holds: true, fault: "fail@v2"},
	} {
		// Counting each kind of point by itself misses none, however commits are batched.
		for _, point := range []string{"before a journal commit", "after a journal commit", "before a spawn", "after a spawn"} {
			t.Run(d.title+"/"+point, func(t *testing.T) {
				t.Parallel()
				d.crashAtEach(newNode(t), point)
			})
		}
		// Without a cgroup, a launch that is not fully recorded is the hardest to find.
		t.Run(d.title+"/after a spawn with no cgroup", func(t *testing.T) {
			t.Parallel()
			d.crashAtEach(newNode(t, "--no-cgroups"), "after a spawn")
		})
	}
}

// crashAtEach repeats the deploy, with a new app and a later crash each time,
// until the node gets through it and the shutdown after it.
func (d interruptedDeploy) crashAtEach(n *node, point string) {
	t, trigger := n.t, filepath.Join(n.Dir, "crash")
	n.useCrashPoints(trigger)
	n.start()
	for count := 1; !t.Failed(); count++ {
		a := d.prepare(n, fmt.Sprint("crash-", count))
		check.Write(t, n.Dir, "crash", fmt.Sprint(count, " ", point))
		n.Try("", "promote", a.name, "v2") // The node may die before the command ends.
		err := n.Stop()
		if check.Exists(trigger) {
			check.OK(t, err)
			check.OK(t, os.Remove(trigger))
			check.Equal(t, "the point was ever reached", count > 1, true)
			t.Logf("the node was killed %d times", count-1)
			return
		}
		check.Contains(t, fmt.Sprint(err), "signal: killed")
		n.visitors.CloseIdleConnections()
		n.start()
		if a.status().Installed != 2 { // The node died at a commit that was not the deploy's, such as a measurement's.
			n.Try("", "promote", a.name, "v2")
		}
		d.checkOutcome(a)
		d.revive(a, count%2 == 0)
		a.assertNoOrphan()
		if d.holds {
			a.assertNeverShared()
		}
		n.run("app", "rm", a.name)
		n.assertNothingRuns()
	}
}

func (d interruptedDeploy) prepare(n *node, appName string) *app {
	swap := byOverlap
	if d.holds {
		swap = migrating()
	}
	a := n.deploy(appName, swap, worker(false))
	a.await("worker", 1)
	if d.fault != "" {
		a.turnOn(d.fault)
	}
	a.ship()
	a.events() // Reading events waits for the journal, so earlier commits are not counted.
	n.t.Cleanup(func() {
		if n.t.Failed() && check.Exists(a.data) {
			n.t.Logf("%s: %s", a.name, a.story("start", "exit", "migrate", "migrated", "worker", "worker-exit", "mixed", "overlap"))
		}
	})
	return a
}

// checkOutcome waits for a verdict on v2, and checks that nothing forbidden has run.
func (d interruptedDeploy) checkOutcome(a *app) {
	t := a.t
	eventually(t, a.name+" has a verdict on v2", func() bool {
		a.get("/") // The node may have died on its way down, with v2 untried.
		s := a.status()
		return s.Good == 2 || s.Halt != nil
	})
	switch halted := a.status().Halt != nil; {
	case !halted:
		check.Equal(t, "fault of a release that settled", d.fault, "")
		a.assertServes("v2")
	case d.holds:
		a.assertDown(2)
	default:
		a.assertServes("v1")
	}

	runs := a.recorded("start", "migrate", "worker")
	if first := slices.IndexFunc(runs, func(e entry) bool { return e.release == "v2" }); d.holds && first >= 0 {
		check.Equal(t, "v1 ran after v2", slices.ContainsFunc(runs[first:], func(e entry) bool { return e.release == "v1" }), false)
	}
	story := a.story("start", "migrate")
	if strings.Count(story, "migrate v2") > 1 || d.fault != "" && strings.Count(story, "start v2") > 1 {
		t.Errorf("%s repeated a migration or a failed start: %s", a.name, story)
	}
}

// revive gets a halted app going again, by a rollback or a retry.
func (d interruptedDeploy) revive(a *app, rollBack bool) {
	switch {
	case a.status().Halt == nil:
	case rollBack:
		a.order("rollback")
		a.assertServes("v1")
	default:
		if d.fault != "" {
			a.turnOff(d.fault)
		}
		a.order("retry")
		a.assertServes("v2")
	}
}

// assertNoOrphan waits until the node's only apps are this one's server and one worker of its release.
func (a *app) assertNoOrphan() {
	a.t.Helper()
	server := a.visit("/")
	eventually(a.t, "only the server and the worker of "+a.name+" run", func() bool {
		workers := a.recorded("worker")
		last, pids := workers[len(workers)-1], rig.ProcessesIn(a.node.Dir)
		others := slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return pid == server.pid() || pid == last.pid || pid == parentOf(last.pid) })
		return last.release == server.release() && slices.Contains(pids, last.pid) && len(others) == 0
	})
}

// parentOf returns a process's parent, which for a worker is the shell that reports its exit.
func parentOf(pid int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	_, _ = fmt.Sscanf(rest, "%s %d", new(string), &parent) // A process that has gone has no parent.
	return parent
}
