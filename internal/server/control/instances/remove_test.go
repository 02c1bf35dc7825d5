package instances_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestRemovedInstancesDataIsKeptAndReusedOnlyWhenAsked(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog")
		acme := a.Add("acme")
		acme.Visit("/deliver")
		data := acme.DataDir()
		check.Equal(t, "output", acme.Order("rm"), "removed blog/acme\nkept its data in "+data+"\n")
		n.AssertNothingRuns()
		fakenode.Answered(t, acme.Get("/"), http.StatusNotFound, "unknown-host")

		check.Equal(t, "deliveries in reused data", a.Add("acme", "--reuse-data").Count("delivery"), 1)
		acme.Order("rm")
		check.Contains(t, n.Exits(0, "instance", "add", "blog/acme"), "--reuse-data", data)
		check.Equal(t, "deliveries in new data", a.Instance("acme").Count("delivery"), 0)
		check.Equal(t, "kept data exists", check.Exists(data), true)
	})
}

func TestDataIsDeletedOnlyWithConsent(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		data := a.DataDir()
		check.Contains(t, n.Exits(2, "rm", "blog", "--delete-data"), "--yes")
		a.AssertLife("start")

		n.Run("rm", "blog", "--delete-data", "--yes")
		check.Equal(t, "data exists", check.Exists(data), false)
		n.Exits(1, "rm", "blog")
		n.Run("rm", "blog", "--if-exists")
	})
}

func TestAppRemovalTakesAllButTheData(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Run("env", "set", "blog", "KEY=old")
		a := n.Deploy("blog")
		acme := a.Add("acme")
		a.Visit("/deliver")
		acme.Visit("/")
		data, acmesData := a.DataDir(), acme.DataDir()
		check.Contains(t, n.Run("app", "rm", "blog"), data, acmesData)
		n.AssertNothingRuns()
		n.Kill()
		n.Start()
		check.Equal(t, "instances", n.Instances(), nil)
		n.Exits(1, "releases", "blog")

		a.Deploy("--reuse-data")
		check.Equal(t, "deliveries", a.Count("delivery"), 1)
		a.AssertSees(map[string]string{"KEY": ""})
		n.Run("app", "rm", "blog", "--delete-data", "--yes")
		check.Equal(t, "any data exists", check.Exists(data) || check.Exists(acmesData), false)
		n.Exits(1, "app", "rm", "blog")
		n.Run("app", "rm", "blog", "--if-exists")
	})
}

func TestRemovalDuringAWakeLeavesNothing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog")
		a.TurnOn("unready")
		visit := a.BeginVisit("/")
		a.Await("listen", 2)
		a.Order("rm")
		fakenode.Answered(t, visit(), http.StatusServiceUnavailable, "stopped")
		a.Node.AssertNothingRuns()
	})
}

func TestRemovedInstanceLeavesNoProcessRouteOrTimer(t *testing.T) {
	t.Parallel()
	deploying := func(hold, kind string, settings ...string) func(*testing.T, *fakenode.App) {
		return func(t *testing.T, a *fakenode.App) {
			a.TurnOn(hold)
			a.Configure(append(settings, fakenode.Worker(true))...)
			a.Node.Run("deploy", a.Dir, "--channel", "preview", "--detach")
			fakenode.Eventually(t, "v2 is under way", func() bool { return strings.Contains(a.Story(kind), "v2") })
		}
	}
	for state, reach := range map[string]func(*testing.T, *fakenode.App){
		"awake": func(*testing.T, *fakenode.App) {},
		"waking": func(_ *testing.T, a *fakenode.App) {
			a.Order("sleep")
			a.TurnOn("unready")
			a.BeginVisit("/")
			a.AwaitPhase(lifecycle.PhaseWaking)
		},
		"migrating":           deploying("migrate-hold", "migrate", fakenode.Migrating, `deploy.drain = "0s"`),
		"starting by hold":    deploying("unready", "listen", fakenode.ByHold),
		"starting by overlap": deploying("unready", "listen"),
		"settling":            deploying("nothing", "worker", fakenode.Unsettling),
	} {
		t.Run(state, func(t *testing.T) {
			fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
				blog := n.Deploy("blog", fakenode.Worker(true), fakenode.Sweep(`every = "1h"`, `path = "/tick"`))
				blog.Order("stop")
				n.Run("promote", "blog", "v1", "--channel", "preview")
				a := blog.Add("preview", "--channel", "preview")
				a.Caller().SetOnce("reminder", time.Now().Add(time.Hour), "/tick")
				a.AwaitGood(1)
				reach(t, a)

				a.Order("rm")
				n.AssertNothingRuns()
				fakenode.Answered(t, a.Get("/"), http.StatusNotFound, "unknown-host")
				n.Kill()
				check.Equal(t, "stored timers", n.QuerySQL("journal.db", "SELECT count(*) FROM timers WHERE name = 'reminder'"), "0")
				n.Start()
				n.AssertNothingRuns()
				fakenode.Answered(t, a.Get("/"), http.StatusNotFound, "unknown-host")
				check.Equal(t, "instances", n.Instances(), []name.Instance{"blog"})
				check.Lacks(t, n.Run("releases", "blog"), "halted")
			})
		})
	}
}
