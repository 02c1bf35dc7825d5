package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestAnyNodeServesAndCommandsAnInstance(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	here, owner := c.nodes[0], c.nodes[1]
	a := here.deploy("blog", `schedule = [{ name = "sweep", every = "1h", path = "/tick" }]`)
	a.moveTo(owner)
	a.order("sleep")
	assertEchoes(t, a.openSocket())
	check.Equal(t, "requests that the owner counts", *a.status().InFlight, 1)
	check.Contains(t, a.visit("/headers").body, `"X-Forwarded-Host":["blog.localhost"]`)
	check.Lacks(t, a.visit("/headers").body, "Torpor-")

	a.visit("/say?text=hello")
	eventually(t, "it is in the log", func() bool { return strings.Contains(a.order("logs"), "hello") })
	check.Contains(t, a.order("why"), "blog is awake")
	result := here.Try("some input", "exec", "blog", "--", "sh", "-c", "cat; echo $DATA_DIR; exit 3")
	check.Contains(t, result.Stdout, "some input", owner.State())
	check.Equal(t, "exit status", result.Status, 3)
	here.run("schedule", "run", "blog", "sweep")
	pulled := filepath.Join(here.Dir, "pulled")
	here.run("data", "pull", "blog", pulled)
	here.run("data", "push", "blog", pulled)
	a.order("stop")
	answered(t, a.get("/"), http.StatusServiceUnavailable, "stopped")
	a.order("start")
	check.Contains(t, here.run("events", "blog"), "n2  change blog: user", "told it to start", "n1  change blog: user", "promoted v1")

	begun := make(chan struct{})
	ended := background(func() error {
		once := sync.OnceFunc(func() { close(begun) })
		defer once()
		return here.api().Logs(t.Context(), "blog", types.LogQuery{Last: 1, Follow: true}, func(logs.Line) error { once(); return nil })
	})
	<-begun
	a.moveTo(here)
	check.Contains(t, fmt.Sprint(ended()), "has moved to node n1")
	a.moveTo(owner)

	kept := a.dataDir()
	check.Contains(t, here.run("rm", "blog"), kept)
	owner.assertNothingRuns()
	check.Contains(t, here.exits(1, "node", "rm", "n2"), "keeps the data of blog")
	a.deploy("--reuse-data")
	check.Equal(t, "data", a.dataDir(), kept)
	here.run("app", "rm", "blog", "--delete-data", "--yes")
	check.Equal(t, "the data exists", check.Exists(kept), false)
	here.run("node", "rm", "n2")
}

func TestDeployWatchCoversEveryNodeAndNamesTheSilentOnes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	here, other := c.nodes[0], c.nodes[1]
	a := here.deploy("blog")
	acme, gone := a.add("acme"), a.add("gone")
	a.moveTo(here)
	for _, tenant := range []*app{acme, gone} {
		tenant.moveTo(other)
		tenant.visit("/")
	}
	a.deploy()
	check.Equal(t, "releases", []string{a.status().Good.String(), acme.status().Good.String()}, []string{"v2", "v2"})
	a.order("sleep")
	a.configure(`command = "echo no good; exit 1"`)
	check.Contains(t, here.exits(1, "deploy", a.dir), "no good", "v2 is serving")
	check.Contains(t, here.run("releases", "blog"), "halted")
	check.Contains(t, here.run("rollback", "blog"), "v2")
	check.Lacks(t, here.exits(0, "releases", "blog"), "not counted")

	data := gone.dataDir()
	other.kill()
	a.configure()
	here.run("deploy", a.dir, "--detach")
	check.Contains(t, here.pendingAtTimeout("blog", "v4"), "blog/acme: unknown, as node n2 does not answer")
	s := acme.status()
	check.Equal(t, "what is known", []bool{s.Phase == types.PhaseUnknown, s.InFlight == nil, s.Installed == 4}, []bool{true, true, true})
	check.Contains(t, acme.order("status"), "incomplete: node n2 does not answer")
	check.Contains(t, here.Try("", "ls").Stderr, "incomplete: node n2 does not answer")
	check.Contains(t, here.exits(0, "releases", "blog"), "2 instances are not counted")
	check.Contains(t, here.run("events"), "the events of node n2 are missing")
	check.Contains(t, here.exits(1, "logs", acme.name), "node n2 does not answer")
	check.Contains(t, here.exits(1, "move", acme.name, "n1"), "node n2 does not answer")
	check.Contains(t, here.Try("", "rm", gone.name, "--delete-data", "--yes").Stderr, "once it is back")

	other.start()
	eventually(t, "it has caught up", func() bool { return acme.status().Good == 4 && !check.Exists(data) })
	acme.awaitPhase(lifecycle.PhaseAwake)
}

func TestDeploySaysSoIfTheNodeThatIsToTryItIsSilent(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	a := c.nodes[0].deploy("blog")
	a.moveTo(c.nodes[1])
	c.nodes[1].kill()
	check.Contains(t, a.node.Try("", "deploy", a.dir, "--detach").Stderr, "blog may not have been woken to try v2, as node n2 does not answer")
}

func TestRollbackRestoresDataOnEveryNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.addWorker() // A worker can neither call another node nor repoint the channel.
	c.awaitAllUp()
	l := c.nodes[0].ledger("blog")
	both := []ledger{l, {l.add("acme")}}
	for n, each := range both {
		each.moveTo(c.nodes[n])
		each.store(n + 1)
	}
	l.configure(negating())
	l.deploy()
	both[1].assertHas("-2", "")
	check.Contains(t, l.node.Try("", "rollback", "blog", "--restore-data").Stderr, "blog/acme")
	both[0].assertHas("1", "")
	both[1].assertHas("2", "")
}

func TestRollbackWatchesAnInstanceThatHasJustMovedUntilItServes(t *testing.T) {
	t.Parallel()
	for state, deploy := range map[string]func(*node) *app{
		"down": func(n *node) *app { return n.downed("blog") },
		"asleep": func(n *node) *app {
			a := n.deploy("blog")
			a.deploy()
			a.order("sleep")
			return a
		},
		"awake": func(n *node) *app {
			a := n.deploy("blog")
			a.deploy()
			return a
		},
	} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			first := c.add()
			a := deploy(first.node)
			second := c.add()
			c.awaitAllUp()
			a.turnOn("unready@v1")

			// While v1 cannot get ready, a watch can only time out.
			a.moveTo(second)
			check.Contains(t, first.exits(1, "rollback", "blog", "v1", "--timeout", "1s"), "stopped watching after 1s")

			a.turnOff("unready@v1")
			first.run("rollback", "blog", "v1")
			s := a.status()
			check.Equal(t, "owner and release when the watch ends", fmt.Sprint(s.Node, " ", s.Serving), "n2 v1")
		})
	}
}

func TestUpgradeOfAnyNodeDropsNoForwardedRequest(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	l := c.nodes[0].ledger("blog", replicated, failsOver)
	load := l.startStoringThrough(c.nodes...)
	for _, m := range c.nodes {
		load.awaitServed()
		check.OK(t, m.Upgrade())
	}
	load.awaitServed()
	l.assertStoredOnce(load.stop())
}
