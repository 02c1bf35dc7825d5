package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// instanceGroup is all of an app's instances, with the default instance first.
type instanceGroup []*app

// withInstances adds instances, and leaves each awake and settled on v1.
func (a *app) withInstances(locals ...string) instanceGroup {
	a.t.Helper()
	c := instanceGroup{a}
	for _, local := range locals {
		other := a.add(local)
		other.visit("/")
		other.awaitGood(1)
		c = append(c, other)
	}
	return c
}

func (c instanceGroup) sleep() {
	for _, a := range c {
		a.order("sleep")
	}
}

// started returns the instances on which a release has ever started.
func (c instanceGroup) started(release string) instanceGroup {
	return slices.DeleteFunc(slices.Clone(c), func(a *app) bool { return !strings.Contains(a.story("start"), "start "+release) })
}

// awaitRolloutSlots waits until v2 has started on count instances and all the
// others are queued. It returns the instances that have started v2.
func (c instanceGroup) awaitRolloutSlots(count int) instanceGroup {
	a := c[0]
	a.t.Helper()
	eventually(a.t, "the instances have had their turns", func() bool {
		p, err := a.node.api().Progress(a.t.Context(), types.ProgressQuery{App: name.App(a.name), Channel: name.Stable})
		must(a.t, err)
		queued := slices.DeleteFunc(p.Examples, func(p types.Pending) bool { return !p.Queued })
		return len(c.started("v2")) == count && len(queued) == len(c)-count
	})
	return c.started("v2")
}

func TestOneInstanceGoesFirstAndThenAFewAtATime(t *testing.T) {
	t.Parallel()
	c := startNode(t).deploy("blog", "deploy.concurrency = 2").withInstances("a", "b", "c", "d")
	for _, a := range c {
		a.turnOn(a.own("unready"))
	}
	deploy := c[0].watchDeploy()
	var ready instanceGroup
	for _, started := range []int{1, 3, 4, 5, 5} {
		waiting := slices.DeleteFunc(c.awaitRolloutSlots(started), func(a *app) bool { return slices.Contains(ready, a) })
		deploy.awaitLine(waiting[0].name + ": starting v2 beside v1")
		waiting[0].turnOff(waiting[0].own("unready"))
		ready = append(ready, waiting[0])
	}

	equal(t, "exit status", deploy.wait(), 0)
	contains(t, deploy.printed(), "blog v2 is deployed to 5 instances")
	for _, a := range c {
		contains(t, deploy.printed(), a.name+": done")
		a.assertServes("v2")
	}
}

func TestSiblingsWaitUntilTheFirstInstanceHasSettled(t *testing.T) {
	t.Parallel()
	c := startNode(t).deploy("blog").withInstances("a", "b")
	sleeper := c[2]
	sleeper.order("sleep")
	c[0].configure(unsettling)
	c[0].deploy("--detach")
	first := c[:2].awaitRolloutSlots(1)[0]
	first.awaitServing(2)
	sleeper.assertServes("v1")
	c.awaitRolloutSlots(1)

	first.post("/crash", "")
	first.awaitServing(1)
	for _, a := range c {
		a.assertServes("v1")
		equal(t, "instance that halted it", a.status().Halt.Instance, name.Instance(first.name))
	}
	equal(t, "instances that ran v2", len(c.started("v2")), 1)
}

func TestBrokenHoldReleaseTouchesTheDataOfOneInstance(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.deploy("blog", migrating(), "deploy.concurrency = 3").withInstances("a", "b")
	c[0].turnOn("fail@v2")
	c[0].failsToDeploy()
	first := c.started("v2")[0]
	first.assertDown(2)
	siblings := slices.DeleteFunc(c, func(a *app) bool { return a == first })
	for _, a := range siblings {
		a.assertServes("v1")
		a.assertStory("migrate v1, start v1")
	}

	first.turnOff("fail@v2")
	contains(t, first.order("retry"), first.name+" runs v2")
	for _, a := range siblings {
		a.order("restart")
		a.assertServes("v1")
	}
	n.run("promote", "blog", "v2", "--retry")
	for _, a := range siblings {
		a.assertServes("v2")
	}
}

func TestSleepersTakeAReleaseAtTheirNextWake(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.deploy("blog").withInstances("a", "b")
	c.sleep()
	c[0].deploy()
	equal(t, "instances woken to prove it", len(c.started("v2")), 1)
	for _, a := range c {
		equal(t, "installed", a.status().Installed, 2)
		a.assertServes("v2")
		a.awaitGood(2)
	}

	c.sleep()
	contains(t, n.run("deploy", c[0].dir, "--no-wake"), "has not proved itself")
	n.assertNothingRuns()
	c[1].assertServes("v3")
}

func TestFirstWakeThatFailsHaltsAloudAndItsWaitersGetTheGoodRelease(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.deploy("blog").withInstances("acme")
	c.sleep()
	a, acme := c[0], c[1]
	a.turnOn("deaf@v2")
	a.deploy("--no-wake")
	visitors := a.startPosting(3)
	a.awaitWaiting(3)
	must(t, syscall.Kill(a.await("start", 2).pid, syscall.SIGKILL))
	visitors.awaitServed()
	a.assertDeliveredOnce(visitors.stop())
	a.assertStory("start v1, exit v1, start v2, start v1")
	a.assertNeverShared()

	equal(t, "halted release", a.awaitEvent(lifecycle.Halted, 1).Release, 2)
	eventually(t, "the node tells of the halt", func() bool { return strings.Contains(n.Output(), "blog halted a change") })
	acme.assertServes("v1")
	contains(t, acme.order("status"), "halted", "--retry")
	equal(t, "instances that ran v2", len(c.started("v2")), 1)

	a.turnOff("deaf@v2")
	a.add("new").assertServes("v2") // A new instance has no good release to protect, so it tries v2.
}

func TestRequestThatWaitsForAFirstWakeThatTimesOutGetsTheGoodRelease(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog")
	a.configure(`ready.timeout = "300ms"`)
	a.turnOn("unready@v2")
	a.deploy("--no-wake")
	equal(t, "release", served(t, a.post("/deliver?n=1", "")).release(), "v1")
	equal(t, "deliveries", a.story("delivery"), "delivery v1")
	a.assertHistory("wake sleep fail halt wake")
	a.assertNeverShared()
}
