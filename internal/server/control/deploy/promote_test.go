package deploy_test

import (
	"os"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestShipChangesNothingUntilThePromotion(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog")
		check.Equal(t, "first release", a.Ship(), "v1")
		check.Equal(t, "instances", n.Instances(), nil)
		check.Contains(t, n.Run("promote", "blog", "v1"), "blog v1 is deployed")

		check.Equal(t, "second release", a.Ship(), "v2")
		check.Equal(t, "installed", a.Status().Installed, 1)
		a.AssertHistory("wake")
		n.Run("promote", "blog", "v2")
		a.AssertServes("v2")
	})
}

func TestOnlyARetryLiftsAHalt(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.TurnOn("fail@v2")
		a.FailsToDeploy()
		a.TurnOff("fail@v2")

		check.Contains(t, n.Exits(1, "promote", "blog", "v2"), "halted", "told to fail", "torpor promote blog v2 --retry")
		check.Contains(t, n.Exits(0, "env", "set", "blog", "KEY=1"), "does not lift", "torpor promote blog v2 --retry")
		a.AssertSees(map[string]string{"KEY": "1", "TORPOR_RELEASE": "v1"})
		a.Order("restart")
		n.Kill()
		n.Start()
		a.Order("sleep")
		a.AssertServes("v1")
		check.Equal(t, "starts of v2", strings.Count(a.Story("start"), "v2"), 1)

		n.Run("promote", "blog", "v2", "--retry")
		a.AssertServes("v2")
		check.Equal(t, "halt", a.Status().Halt, nil)
	})
}

func TestChannelsMoveByThemselves(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		check.Contains(t, n.Run("promote", "blog", "v1", "--channel", "beta"), "no instance follows")
		acme := a.Add("acme", "--channel", "beta")
		a.Deploy("--channel", "beta")
		acme.AssertServes("v2")
		check.Equal(t, "channels", check.Decode[[]types.Channel](t, n.Run("channel", "ls", "blog", "--json")), []types.Channel{
			{Channel: "beta", Release: 2, Previous: 1, Instances: 1}, {Channel: "stable", Release: 1, Instances: 1},
		})

		a.TurnOn("fail@v3")
		check.Contains(t, a.FailsToDeploy("--channel", "beta"), "torpor promote blog v3 --channel beta --retry")
		n.Run("rollback", "blog", "v1", "--channel", "beta")
		acme.AssertServes("v1")
		a.AssertHistory("wake")

		check.Contains(t, n.Exits(1, "channel", "rm", "blog", "beta"), "blog/acme follows")
		n.Run("instance", "set", acme.Name, "--channel", "stable")
		n.Run("channel", "rm", "blog", "beta")
		check.Lacks(t, n.Run("channel", "ls", "blog"), "beta")
	})
}

func TestInstanceFollowsItsChannel(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Deploy("--channel", "beta")
		acme := a.Add("acme", "--channel", "beta")
		acme.AssertServes("v2")
		a.AssertServes("v1")
		n.Run("instance", "set", "blog/acme", "--channel", "stable")
		acme.AssertServes("v1")
		check.Contains(t, n.Exits(1, "instance", "set", "blog/acme", "--channel", "nightly"), "no channel nightly")
	})
}

func TestOrdersThatNameNothingChangeNothing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		for command, want := range map[string]struct {
			status    int
			complaint string
		}{
			"promote blog v9":                 {1, "blog has no release v9; `torpor releases blog`"},
			"promote shop v1":                 {1, "shop"},
			"promote blog latest":             {2, "latest"},
			"promote blog v1 --channel Beta!": {2, "Beta!"},
			"rollback blog":                   {1, "no release that worked before v1"},
			"rollback blog v9":                {1, "blog has no release v9"},
			"rollback blog --channel beta":    {1, "blog has no channel beta"},
			"channel rm blog beta":            {1, "blog has no channel beta"},
			"retry blog":                      {1, "nothing to retry"},
			"retry blog/acme":                 {1, "blog/acme"},
			"releases shop":                   {1, "shop"},
		} {
			check.Contains(t, n.Exits(want.status, strings.Fields(command)...), want.complaint)
		}
		a.AssertServes("v1")
		a.AssertHistory("wake")
	})
}

func TestLaterDeploySupersedesOneUnderWay(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		visitors := a.StartPosting(2)
		a.TurnOn("unready@v2")
		first := a.BeginDeploy()
		abandoned := a.Await("listen", 2)
		a.Deploy()
		result := first.Wait()
		check.Equal(t, "exit status of the first", result.Status, 1)
		check.Contains(t, result.Stderr, "v2 was superseded", "v3")
		a.AwaitGone(abandoned.PID)
		visitors.AssertAllDeliveredOnce()
		a.AssertServes("v3")
		check.Equal(t, "halts", len(a.EventsOf(lifecycle.Halted)), 0)
	})
}

func TestDeploysAtOnceEndOnTheNewestRelease(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Migrating)
		visitors := a.StartPosting(2)
		for _, deploy := range []*fakenode.Command{a.BeginDeploy(), a.BeginDeploy(), a.BeginDeploy()} {
			if r := deploy.Wait(); r.Status != 0 && !strings.Contains(r.Stderr, "superseded") && !strings.Contains(r.Stderr, "another deploy") {
				t.Errorf("a deploy gave no clear order: %+v", r)
			}
		}
		a.AwaitGood(4)
		visitors.AssertAllDeliveredOnce()
		a.AssertServes("v4")
		a.AssertNeverShared()
	})
}

func TestRetryEverywhereRevivesAnInstanceWhoseSiblingHasSettled(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Migrating)
		late := a.Add("late")
		late.AssertServes("v1")
		late.Order("sleep")
		a.Deploy()
		a.TurnOn("migrate-fail")
		check.Contains(t, n.Exits(1, "wake", "blog/late"), "is down", "`torpor rollback blog/late v1`")

		a.TurnOff("migrate-fail")
		check.Contains(t, n.Run("promote", "blog", "v2", "--retry"), "v2 is deployed")
		check.Equal(t, "phase", late.Status().Phase, lifecycle.PhaseAwake)
		late.AssertServes("v2")
	})
}

func TestMissingDependencyAndCycleAreRefused(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		web := n.App("web", fakenode.NeedsDB)
		check.Contains(t, n.Exits(1, "deploy", web.Dir), "web needs db", "deploy that first")
		check.Equal(t, "instances", n.Instances(), nil)
		db := n.Deploy("db")
		web.Deploy()
		db.Configure(`needs = ["web"]`)
		check.Contains(t, n.Exits(1, "deploy", db.Dir), "db -> web -> db", "nothing was changed")
		db.AssertServes("v1")
	})
}

func TestNodeWithNoRootKeyServesAndRefusesOrders(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.TurnOn("fail@v2")
		a.FailsToDeploy()
		n.Stop()
		check.OK(t, os.Remove(n.Private("root.key")))
		n.Start()
		const revision = "SELECT revision FROM clock"
		before := n.QuerySQL("catalog.db", revision)

		for _, args := range [][]string{{"deploy", a.Dir}, {"promote", "blog", "v2", "--retry"}, {"rollback", "blog"}, {"retry", "blog"}} {
			check.Contains(t, n.Exits(1, args...), "no root key", "private/root.key")
		}
		_, err := n.API().Promote(t.Context(), "blog", name.Stable, types.Promotion{Release: 1})
		check.Equal(t, "kind of error, which stands for 503", fault.KindOf(err), fault.Unavailable)
		check.Equal(t, "revision of the catalog", n.QuerySQL("catalog.db", revision), before)
		check.Equal(t, "releases on disk", len(a.ReleaseDirs()), 2)
		check.Equal(t, "a new key was made", check.Exists(n.Private("root.key")), false)
		a.AssertServes("v1")
	})
}
