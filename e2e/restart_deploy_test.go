package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// beginUndoableDeploy returns an app whose v2 has started on v1's data and does not listen, and that launch.
// Its failure can be undone for as long as the node knows that v2 has had no request.
func (n *node) beginUndoableDeploy() (*app, entry) {
	n.t.Helper()
	a := n.deploy("web", byAuto, `deploy.on_failure = "auto"`)
	a.turnOn("deaf@v2")
	a.deploy("--detach")
	return a, a.await("start", 2)
}

func TestReleaseThatFailsAfterTheNodeRestartsIsStillUndone(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a, starting := n.beginUndoableDeploy()
	check.OK(t, n.Leave())
	n.start()
	check.OK(t, syscall.Kill(starting.pid, syscall.SIGKILL))
	check.Contains(t, a.awaitEvent(lifecycle.Restored, 1).Detail, "back as it was")
	a.assertServes("v1")
}

func TestHandoffFileOutlastsARebootAndIsUsedOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a, _ := n.beginUndoableDeploy()
	check.OK(t, n.Leave())
	n.killLaunches()
	check.Equal(t, "the file exists", check.Exists(n.private("handoff.json")), true)
	n.start()
	check.Equal(t, "the file exists once a node has started", check.Exists(n.private("handoff.json")), false)
	check.Contains(t, a.awaitEvent(lifecycle.Restored, 1).Detail, "back as it was")
	a.assertServes("v1")
	check.Equal(t, "starts in the restored record", a.story("start"), "start v1, start v1")
}

func TestRebootThatLosesOrDamagesTheHandoffFileCountsAsACrash(t *testing.T) {
	t.Parallel()
	for fate, spoil := range map[string]func(path string) error{
		"lost":      os.Remove,
		"cut short": func(path string) error { return os.Truncate(path, 100) },
	} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			a, _ := n.beginUndoableDeploy()
			check.OK(t, n.Leave())
			n.killLaunches()
			check.OK(t, spoil(n.private("handoff.json")))
			n.start()
			a.assertDown(2)
			check.Equal(t, "starts", a.story("start"), "start v1, start v2")
		})
	}
}

func TestDeployWaitsForRunsThroughARestartAndACrashOfTheNode(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("agent", `handshake.min_sleep = "5m"`, `deploy.drain = "1h"`)
	a.turnOn("running")
	a.deploy("--detach")
	a.await("read-3", 1)
	for _, end := range []func(){func() { check.OK(t, n.Leave()) }, n.kill} {
		end()
		asked := a.count("read-3")
		n.start()
		a.await("read-3", asked+1)
		check.Equal(t, "signals while it has a run", a.count("signal"), 0)
	}
	visit := a.beginVisit("/")
	a.awaitWaiting(1)
	a.turnOff("running")
	check.Equal(t, "the release that took the request", served(t, visit()).release(), "v2")
}
