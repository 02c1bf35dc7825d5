package instances_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestRetryThatFailsLeavesItDownAndAFixRevivesIt(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Downed("blog")
		check.Contains(t, n.Exits(1, "retry", "blog"), "told to fail", "blog is down")
		a.AssertDown(2)

		a.Deploy()
		a.AssertServes("v3")
		check.Equal(t, "marker", a.Status().Marker, 0)
		a.AssertStory("migrate v1, start v1, exit v1, migrate v2, start v2, start v2, migrate v3, start v3")
	})
}

func TestCancelledRetryFails(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Configure(`deploy.settle = "1h"`)
		a.TurnOn("fail@v2")
		a.FailsToDeploy()
		a.TurnOff("fail@v2")
		retry := n.Begin("retry", "blog")
		a.Await("start", 3)
		a.Order("stop")
		result := retry.Wait()
		check.Equal(t, "exit status", result.Status, 1)
		check.Contains(t, result.Stderr, "cancelled before it had settled")
	})
}
