package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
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
	check.OK(t, syscall.Kill(a.await("start", 2).pid, syscall.SIGKILL))
	visitors.awaitServed()
	a.assertDeliveredOnce(visitors.stop())
	a.assertStory("start v1, exit v1, start v2, start v1")
	a.assertNeverShared()

	check.Equal(t, "halted release", a.awaitEvent(lifecycle.Halted, 1).Release, 2)
	eventually(t, "the node tells of the halt", func() bool { return strings.Contains(n.Output(), "blog halted the rollout") })
	acme.assertServes("v1")
	check.Contains(t, acme.order("status"), "halted", "--retry")
	check.Equal(t, "instances that ran v2", len(c.started("v2")), 1)

	a.turnOff("deaf@v2")
	a.add("new").assertServes("v2") // A new instance has no good release to protect, so it tries v2.
}
