package e2e

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestAppWithNoListenerStopsFirstAndFallsBack(t *testing.T) {
	t.Parallel()
	settings := []string{unlistened, "command = " + testAppAs("worker")}
	a := startNode(t).deploy("bot", settings...)
	a.await("worker", 1)
	a.configure(append(settings, unsettling)...)
	a.turnOn("worker-fail@v2")
	check.Contains(t, a.failsToDeploy(), "told to fail", "halted")
	a.await("worker", 3)
	check.Equal(t, "runs", a.story("worker", "worker-exit"), "worker v1, worker-exit v1, worker v2, worker v1")
	a.assertNeverShared()
	s := a.status()
	check.Equal(t, "marker", s.Marker, 0)
	check.Equal(t, "reason not to overlap", s.Swap.Declined.Code, rollout.NoListener)
}
