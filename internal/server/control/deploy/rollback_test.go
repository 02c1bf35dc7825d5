package deploy_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestRollbackGoesBackThroughWhatWorked(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.TurnOn("fail@v3")
		a.Deploy()
		a.FailsToDeploy()
		a.Ship()
		a.Deploy()
		var states []types.ReleaseState
		for _, r := range check.Decode[[]types.Release](t, n.Run("releases", "blog", "--json")) {
			states = append(states, r.State)
		}
		check.Equal(t, "states", states, []types.ReleaseState{types.Settled, types.Settled, types.Halted, types.Untried, types.Settled})

		for _, release := range []string{"v2", "v1"} {
			check.Contains(t, a.Order("rollback"), "blog "+release)
			a.AssertServes(release)
		}
		check.Contains(t, n.Exits(1, "rollback", "blog"), "no release that worked before v1")
		n.Run("rollback", "blog", "v5")
		a.AssertServes("v5")
	})
}

func TestRollbackPastTheGoodReleaseNeedsForce(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.ByHold)
		a.Deploy()
		a.TurnOn("fail@v3")
		a.FailsToDeploy()
		check.Contains(t, n.Exits(1, "rollback", "blog", "v1"), "its good release, v2", "torpor rollback blog v1 --force")
		a.AssertDown(3)
		n.Run("rollback", "blog", "v1", "--force")
		a.AssertServes("v1")
		a.AssertStory("start v1, exit v1, start v2, exit v2, start v3, start v1")
	})
}

func TestForcedRollbackToAFailedReleaseDoesNotLetTheGoodOneIn(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Downed("blog")
		a.TurnOn("fail@v3")
		a.FailsToDeploy()
		check.Contains(t, n.Exits(1, "rollback", "blog", "v2", "--force"), "--retry")
		a.AssertDown(3)
	})
}

func TestRollbackDoesNotLiftALaterMarker(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Downed("blog")
		a.Order("rollback")
		check.Contains(t, n.Exits(1, "promote", "blog", "v2", "--retry"), "blog is down")
		n.Stop()
		n.Start()
		a.AssertDown(2)
		check.Equal(t, "starts", a.Story("start"), "start v1, start v2, start v1, start v2")
	})
}

func TestRollbackWakesTheInstanceThatWasDown(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		c := n.Deploy("blog", fakenode.ByHold).WithInstances("acme")
		c[0].TurnOn("fail@v2")
		c[0].FailsToDeploy()
		down := c.Started("v2")[0]
		check.Lacks(t, down.Node.Try("", "sleep", down.Name).Stdout, "woken")
		c[0].Order("rollback")
		down.AwaitServing(1)
	})
}
