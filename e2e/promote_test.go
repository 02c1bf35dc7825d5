package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestShipChangesNothingUntilThePromotion(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("blog")
	equal(t, "first release", a.ship(), "v1")
	equal(t, "instances", n.instances(), nil)
	contains(t, n.run("promote", "blog", "v1"), "blog v1 is deployed")

	equal(t, "second release", a.ship(), "v2")
	equal(t, "installed", a.status().Installed, 1)
	a.assertHistory("wake")
	n.run("promote", "blog", "v2")
	a.assertServes("v2")
}

func TestRollbackGoesBackThroughWhatWorked(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	a := n.deploy("blog")
	a.turnOn("fail@v3")
	a.deploy()
	a.failsToDeploy()
	a.ship()
	a.deploy()
	var states []types.ReleaseState
	for _, r := range decode[[]types.Release](t, n.run("releases", "blog", "--json")) {
		states = append(states, r.State)
	}
	equal(t, "states", states, []types.ReleaseState{types.Settled, types.Settled, types.Halted, types.Untried, types.Settled})

	for _, release := range []string{"v2", "v1"} {
		contains(t, a.order("rollback"), "blog "+release)
		a.assertServes(release)
	}
	contains(t, n.exits(1, "rollback", "blog"), "no release that worked before v1")
	n.run("rollback", "blog", "v5")
	a.assertServes("v5")
}

func TestOnlyARetryLiftsAHalt(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.turnOn("fail@v2")
	a.failsToDeploy()
	a.turnOff("fail@v2")

	contains(t, n.exits(1, "promote", "blog", "v2"), "halted", "told to fail", "torpor promote blog v2 --retry")
	contains(t, n.exits(0, "env", "set", "blog", "KEY=1"), "does not lift", "torpor promote blog v2 --retry")
	a.assertSees(map[string]string{"KEY": "1", "TORPOR_RELEASE": "v1"})
	a.order("restart")
	n.kill()
	n.start()
	a.order("sleep")
	a.assertServes("v1")
	equal(t, "starts of v2", strings.Count(a.story("start"), "v2"), 1)

	n.run("promote", "blog", "v2", "--retry")
	a.assertServes("v2")
	equal(t, "halt", a.status().Halt, nil)
}

func TestBrokenSecretsFallBackToTheLastThatWorked(t *testing.T) {
	t.Parallel()
	for _, swap := range []string{byOverlap, byHold} {
		t.Run(swap, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			a := n.deploy("blog", swap)
			n.run("env", "set", "blog", "KEY=1")
			visitors := a.startPosting(2)
			contains(t, n.exits(1, "env", "set", "blog", "KEY=2", "BROKEN=1"), "told to fail", "last working secrets", "torpor env set")
			visitors.awaitServed()
			a.assertDeliveredOnce(visitors.stop())
			n.stop()
			n.start()
			a.assertSees(map[string]string{"KEY": "1", "BROKEN": ""})

			n.run("env", "unset", "blog", "BROKEN")
			a.assertSees(map[string]string{"KEY": "2"})
			equal(t, "halt", a.status().Halt, nil)
		})
	}
}

func TestChannelsMoveByThemselves(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	contains(t, n.run("promote", "blog", "v1", "--channel", "beta"), "no instance follows")
	acme := a.add("acme", "--channel", "beta")
	a.deploy("--channel", "beta")
	acme.assertServes("v2")
	equal(t, "channels", decode[[]types.Channel](t, n.run("channel", "ls", "blog", "--json")), []types.Channel{
		{Channel: "beta", Release: 2, Previous: 1, Instances: 1}, {Channel: "stable", Release: 1, Instances: 1},
	})

	a.turnOn("fail@v3")
	contains(t, a.failsToDeploy("--channel", "beta"), "torpor promote blog v3 --channel beta --retry")
	n.run("rollback", "blog", "v1", "--channel", "beta")
	acme.assertServes("v1")
	a.assertHistory("wake")

	contains(t, n.exits(1, "channel", "rm", "blog", "beta"), "blog/acme follows")
	n.run("instance", "set", acme.name, "--channel", "stable")
	n.run("channel", "rm", "blog", "beta")
	lacks(t, n.run("channel", "ls", "blog"), "beta")
}

func TestOrdersThatNameNothingChangeNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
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
		contains(t, n.exits(want.status, strings.Fields(command)...), want.complaint)
	}
	a.assertServes("v1")
	a.assertHistory("wake")
}

func TestInterruptingADeployEndsOnlyTheWatch(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.turnOn("unready@v2")
	deploy := a.watchDeploy()
	deploy.awaitLine("blog: starting v2 beside v1")
	must(t, deploy.cmd.Process.Signal(os.Interrupt))
	equal(t, "exit status", deploy.wait(), 1)
	contains(t, deploy.printed(), "stopped watching", "goes on")

	a.turnOff("unready@v2")
	a.awaitGood(2)
	equal(t, "starts", a.story("start"), "start v1, start v2")
}

// pendingAtTimeout promotes a release that cannot finish, and returns what the watch says is pending
// when its time is up. It lengthens the watch only if the time was up before the node's first answer.
func (n *node) pendingAtTimeout(appName, release string) string {
	n.t.Helper()
	for _, timeout := range []string{"300ms", "3s", "30s"} {
		said := n.exits(1, "promote", appName, release, "--timeout", timeout)
		_, pending, timedOut := strings.Cut(said, "stopped watching after "+timeout)
		if !timedOut {
			n.t.Fatalf("the watch did not time out:\n%s", said)
		}
		if !strings.Contains(pending, "no answer came") {
			return pending
		}
	}
	n.t.Fatal("the node never answered the watch")
	return ""
}

func TestWatchThatTimesOutNamesWhatIsPending(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.add("acme").order("wake")
	a.instance("acme").awaitGood(1)
	a.turnOn("unready@v2")
	a.deploy("--detach")
	eventually(t, "one instance has started v2", func() bool { return a.count("start")+a.instance("acme").count("start") == 3 })
	contains(t, n.pendingAtTimeout("blog", "v2"), "starting v2 beside v1", "waiting for its turn", "blog: ", "blog/acme: ")
	a.assertServes("v1")
}

func TestLaterDeploySupersedesOneUnderWay(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	visitors := a.startPosting(2)
	a.turnOn("unready@v2")
	first := n.begin("deploy", a.dir)
	abandoned := a.await("listen", 2)
	a.deploy()
	result := first()
	equal(t, "exit status of the first", result.Status, 1)
	contains(t, result.Stderr, "v2 was superseded", "v3")
	a.awaitGone(abandoned.pid)
	a.assertDeliveredOnce(visitors.stop())
	a.assertServes("v3")
	equal(t, "halts", len(a.eventsOf(lifecycle.Halted)), 0)
}

func TestDeploysAtOnceEndOnTheNewestRelease(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", migrating())
	visitors := a.startPosting(2)
	for _, deploy := range []func() rig.Result{n.begin("deploy", a.dir), n.begin("deploy", a.dir), n.begin("deploy", a.dir)} {
		if r := deploy(); r.Status != 0 && !strings.Contains(r.Stderr, "superseded") && !strings.Contains(r.Stderr, "another deploy") {
			t.Errorf("a deploy gave no clear order: %+v", r)
		}
	}
	a.awaitGood(4)
	a.assertDeliveredOnce(visitors.stop())
	a.assertServes("v4")
	a.assertNeverShared()
}
