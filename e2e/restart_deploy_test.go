package e2e

import (
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
)

func TestReleaseThatFailsAfterTheNodeRestartsIsStillUndone(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("web", byAuto, `deploy.on_failure = "auto"`)
	a.turnOn("deaf@v2")
	a.deploy("--detach")
	starting := a.await("start", 2)
	must(t, n.Leave())
	n.start()
	must(t, syscall.Kill(starting.pid, syscall.SIGKILL))
	contains(t, a.awaitEvent(lifecycle.Restored, 1).Detail, "back as it was")
	a.assertServes("v1")
}

func TestDeployWaitsForRunsThroughARestartAndACrashOfTheNode(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("agent", `handshake.min_sleep = "5m"`, `deploy.drain = "1h"`)
	a.turnOn("running")
	a.deploy("--detach")
	a.await("read-3", 1)
	for _, end := range []func(){func() { must(t, n.Leave()) }, n.kill} {
		end()
		asked := a.count("read-3")
		n.start()
		a.await("read-3", asked+1)
		equal(t, "signals while it has a run", a.count("signal"), 0)
	}
	visit := a.beginVisit("/")
	a.awaitWaiting(1)
	a.turnOff("running")
	equal(t, "the release that took the request", served(t, visit()).release(), "v2")
}
