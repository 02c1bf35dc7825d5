package e2e

import (
	"fmt"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestEveryCheckWaitsForTheListener(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"http", "http-strict", "tcp", "running", "command"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			settings := []string{fmt.Sprintf("ready.check = %q", kind)}
			if kind == "command" {
				settings = append(settings, `ready.command = "true"`)
			}
			a := startNode(t).sleeper("blog", settings...)
			a.turnOn("deaf")
			visit := a.beginVisit("/")
			a.await("start", 2)
			a.awaitWaiting(1)
			a.assertHistory("wake sleep")
			a.turnOff("deaf")
			served(t, visit())
			check.Equal(t, "sent a probe request", a.count("probe") > 0, kind == "http" || kind == "http-strict")
		})
	}
}

func TestFirstRunNeedsThreePassesAndALaterOneNeedsOne(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, c := range []struct {
		app          string
		settings     []string
		first, later int
	}{{"usual", nil, 3, 1}, {"sampled", []string{"ready.samples = 2"}, 2, 2}} {
		a := n.sleeper(c.app, c.settings...)
		check.Equal(t, "probes of the first run", a.count("probe"), c.first)
		a.order("wake")
		check.Equal(t, "probes of the next", a.count("probe")-c.first, c.later)
	}
}

func TestCommandCheckHoldsVisitorsUntilItPasses(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog", `ready.check = "command"`, fmt.Sprintf(`ready.command = [%q, "check"]`, testApp))
	checks := a.count("check")
	a.turnOn("unready")
	visit := a.beginVisit("/deliver")
	a.await("check", checks+3)
	check.Equal(t, "deliveries while unready", a.count("delivery"), 0)
	a.turnOff("unready")
	served(t, visit())
}

func TestStrictCheckKeepsItsQueryAndRefusesA404(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.deploy("lenient", `ready.path = "/status?code=404"`)
	n.deploy("moved", `ready.check = "http-strict"`, `ready.path = "/status?code=302"`)

	a := n.app("strict", `ready.check = "http-strict"`, `ready.path = "/status?code=404"`)
	a.deploy("--detach")
	check.Equal(t, "probe", a.await("probe", 10).detail, "http://strict.localhost:"+n.port()+"/status?code=404")
	a.assertHistory("")
}

func TestProbesCarryThePublicHostName(t *testing.T) {
	t.Parallel()
	a := startNode(t).sleeper("blog", `hosts = ["blog.example.com"]`, `env.ONLY_HOST = "blog.example.com"`, `ready.check = "http-strict"`)
	served(t, a.node.get("blog.example.com"))
}

func TestDeployWarnsOfAProbeThatPassesWith400(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	check.Contains(t, n.exits(0, "deploy", n.app("picky", `env.ONLY_HOST = "other.example.com"`).dir), "warning:", "400", "allow picky.localhost")
	check.Lacks(t, n.exits(0, "deploy", n.app("plain").dir), "warning")
}
