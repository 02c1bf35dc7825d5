package supervisor_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

// awaitRolloutSlots waits until v2 has started on count instances and all the
// others are queued. It returns the instances that have started v2.
func awaitRolloutSlots(t *testing.T, c fakenode.Group, count int) fakenode.Group {
	a := c[0]
	t.Helper()
	fakenode.Eventually(t, "the instances have had their turns", func() bool {
		p, err := a.Node.API().Progress(t.Context(), types.ProgressQuery{App: name.App(a.Name), Channel: name.Stable})
		check.OK(t, err)
		queued := slices.DeleteFunc(p.Examples, func(p types.Pending) bool { return !p.Queued })
		return len(c.Started("v2")) == count && len(queued) == len(c)-count
	})
	return c.Started("v2")
}

func TestOneInstanceGoesFirstAndThenAFewAtATime(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		c := n.Deploy("blog", "deploy.concurrency = 2").WithInstances("a", "b", "c", "d")
		for _, a := range c {
			a.TurnOn(a.Own("unready"))
		}
		deploy := c[0].BeginDeploy()
		var ready fakenode.Group
		for _, started := range []int{1, 3, 4, 5, 5} {
			waiting := slices.DeleteFunc(awaitRolloutSlots(t, c, started), func(a *fakenode.App) bool { return slices.Contains(ready, a) })
			deploy.AwaitLine(waiting[0].Name + ": starting v2 beside v1")
			waiting[0].TurnOff(waiting[0].Own("unready"))
			ready = append(ready, waiting[0])
		}

		check.Equal(t, "exit status", deploy.Wait().Status, 0)
		check.Contains(t, deploy.Printed(), "blog v2 is deployed to 5 instances")
		for _, a := range c {
			check.Contains(t, deploy.Printed(), a.Name+": done")
			a.AssertServes("v2")
		}
	})
}

func TestSiblingsWaitUntilTheFirstInstanceHasSettled(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		c := n.Deploy("blog").WithInstances("a", "b")
		sleeper := c[2]
		sleeper.Order("sleep")
		c[0].Configure(fakenode.Unsettling)
		c[0].Deploy("--detach")
		first := awaitRolloutSlots(t, c[:2], 1)[0]
		first.AwaitServing(2)
		sleeper.AssertServes("v1")
		awaitRolloutSlots(t, c, 1)

		first.Post("/crash", "")
		first.AwaitServing(1)
		for _, a := range c {
			a.AssertServes("v1")
			check.Equal(t, "instance that halted it", a.Status().Halt.Instance, name.Instance(first.Name))
		}
		check.Equal(t, "instances that ran v2", len(c.Started("v2")), 1)
	})
}

func TestBrokenHoldReleaseTouchesTheDataOfOneInstance(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		c := n.Deploy("blog", fakenode.Migrating, "deploy.concurrency = 3").WithInstances("a", "b")
		c[0].TurnOn("fail@v2")
		c[0].FailsToDeploy()
		first := c.Started("v2")[0]
		first.AssertDown(2)
		siblings := slices.DeleteFunc(c, func(a *fakenode.App) bool { return a == first })
		for _, a := range siblings {
			a.AssertServes("v1")
			a.AssertStory("migrate v1, start v1")
		}

		first.TurnOff("fail@v2")
		check.Contains(t, first.Order("retry"), first.Name+" runs v2")
		for _, a := range siblings {
			a.Order("restart")
			a.AssertServes("v1")
		}
		n.Run("promote", "blog", "v2", "--retry")
		for _, a := range siblings {
			a.AssertServes("v2")
		}
	})
}

func TestSleepersTakeAReleaseAtTheirNextWake(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		c := n.Deploy("blog").WithInstances("a", "b")
		c.Sleep()
		c[0].Deploy()
		check.Equal(t, "instances woken to prove it", len(c.Started("v2")), 1)
		for _, a := range c {
			check.Equal(t, "installed", a.Status().Installed, 2)
			a.AssertServes("v2")
			a.AwaitGood(2)
		}

		c.Sleep()
		check.Contains(t, n.Run("deploy", c[0].Dir, "--no-wake"), "has not proved itself")
		n.AssertNothingRuns()
		c[1].AssertServes("v3")
	})
}

func TestRequestThatWaitsForAFirstWakeThatTimesOutGetsTheGoodRelease(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog")
		a.Configure(`ready.timeout = "300ms"`)
		a.TurnOn("unready@v2")
		a.Deploy("--no-wake")
		check.Equal(t, "release", fakenode.Served(t, a.Post("/deliver?n=1", "")).Release(), "v1")
		check.Equal(t, "deliveries", a.Story("delivery"), "delivery v1")
		a.AssertHistory("wake sleep fail halt wake")
		a.AssertNeverShared()
	})
}

func TestFirstRunHoldsPastASkippedReleaseThatWouldHave(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog", fakenode.ByAuto)
		a.Deploy("--no-wake")
		a.Deploy("--swap", "overlap")
		a.AssertSwappedBy(rollout.Hold)
		a.Deploy("--swap", "overlap")
		a.AssertSwappedBy(rollout.Overlap)
	})
}

func TestAutoOverlapsOnlyAnInstanceWithNoFilesOrWithReplicas(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		swapOf := func(a *fakenode.App) rollout.Mode {
			a.Deploy()
			n.Run("events", "--tail", "0") // Reading events waits for the journal.
			id := strings.TrimPrefix(filepath.Ext(a.DataDir()), ".")
			facts := check.Decode[lifecycle.Facts](t, n.QuerySQL("journal.db", "SELECT facts FROM facts WHERE instance = '"+id+"'"))
			return facts.Swap.Mode
		}
		site := n.Ledger("site").App
		check.Equal(t, "with no files", swapOf(site), rollout.Overlap)
		check.Write(t, site.DataDir(), "just-written", "")
		check.Equal(t, "with a file", swapOf(site), rollout.Hold)
		check.Equal(t, "what the releases say", check.Decode[[]types.Release](t, n.Run("releases", "site", "--json"))[0].Swap, manifest.SwapAuto)
		n.Database("db")
		check.Equal(t, "with a database of its own", swapOf(n.Ledger("web", fakenode.NeedsDB).App), rollout.Hold)
		check.Equal(t, "with a shared one", swapOf(n.Ledger("sharer", `needs = [{ app = "db", shared = true }]`).App), rollout.Overlap)
		check.Equal(t, "with replicas", swapOf(n.Deploy("wide", fakenode.ByAuto, "scale.max = 2")), rollout.Overlap)
	})
}
