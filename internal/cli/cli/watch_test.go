package cli_test

import (
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestInterruptingADeployEndsOnlyTheWatch(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.TurnOn("unready@v2")
		deploy := a.BeginDeploy()
		deploy.AwaitLine("blog: starting v2 beside v1")
		deploy.Interrupt()
		check.Equal(t, "exit status", deploy.Wait().Status, 1)
		check.Contains(t, deploy.Printed(), "stopped watching", "goes on")

		a.TurnOff("unready@v2")
		a.AwaitGood(2)
		check.Equal(t, "starts", a.Story("start"), "start v1, start v2")
	})
}

func TestDeployThatLosesItsNodeSaysThatItGoesOn(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.TurnOn("unready@v2")
		deploy := a.BeginDeploy()
		deploy.AwaitLine("blog: starting v2 beside v1")
		n.Kill()
		check.Equal(t, "exit status", deploy.Wait().Status, 1)
		check.Contains(t, deploy.Printed(), "goes on without this command", "`torpor ls blog`")

		a.TurnOff("unready@v2")
		n.Start()
		a.AwaitGood(2)
	})
}

func TestWatchThatTimesOutNamesWhatIsPending(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Add("acme").Order("wake")
		a.Instance("acme").AwaitGood(1)
		a.TurnOn("unready@v2")
		a.Deploy("--detach")
		fakenode.Eventually(t, "one instance has started v2", func() bool { return a.Count("start")+a.Instance("acme").Count("start") == 3 })
		_, pending, _ := strings.Cut(n.Exits(1, "promote", "blog", "v2", "--timeout", "1s"), "stopped watching after 1s")
		check.Contains(t, pending, "starting v2 beside v1", "waiting for its turn", "blog: ", "blog/acme: ")
		a.AssertServes("v1")
	})
}
