package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
)

func TestRemovedInstanceLeavesNoProcessRouteOrTimer(t *testing.T) {
	t.Parallel()
	deploying := func(hold, kind string, settings ...string) func(*app) {
		return func(a *app) {
			a.turnOn(hold)
			a.configure(append(settings, worker(true))...)
			a.node.run("deploy", a.dir, "--channel", "preview", "--detach")
			eventually(a.t, "v2 is under way", func() bool { return strings.Contains(a.story(kind), "v2") })
		}
	}
	for state, reach := range map[string]func(*app){
		"awake": func(*app) {},
		"waking": func(a *app) {
			a.order("sleep")
			a.turnOn("unready")
			a.beginVisit("/")
			a.awaitPhase(lifecycle.PhaseWaking)
		},
		"migrating":           deploying("migrate-hold", "migrate", migrating(), `deploy.drain = "0s"`),
		"starting by hold":    deploying("unready", "listen", byHold),
		"starting by overlap": deploying("unready", "listen"),
		"settling":            deploying("nothing", "worker", unsettling),
	} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			blog := n.deploy("blog", worker(true), sweep(`every = "1h"`, `path = "/tick"`))
			blog.order("stop")
			n.run("promote", "blog", "v1", "--channel", "preview")
			a := blog.add("preview", "--channel", "preview")
			a.caller().setOnce("reminder", time.Now().Add(time.Hour), "/tick")
			a.awaitGood(1)
			reach(a)

			a.order("rm")
			n.assertNothingRuns()
			answered(t, a.get("/"), http.StatusNotFound, "unknown-host")
			n.kill()
			equal(t, "stored timers", n.querySQL("journal.db", "SELECT count(*) FROM timers WHERE name = 'reminder'"), "0")
			n.start()
			n.assertNothingRuns()
			answered(t, a.get("/"), http.StatusNotFound, "unknown-host")
			equal(t, "instances", n.instances(), []name.Instance{"blog"})
			lacks(t, n.run("releases", "blog"), "halted")
		})
	}
}
