package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestAppThatComputesAfterAnsweringSleepsOnlyOnceItIsDone(t *testing.T) {
	t.Parallel()
	const window = `sleep.idle = "1s"`
	for what, deploy := range map[string]func(*testing.T) *app{
		"process": func(t *testing.T) *app { return startNode(t).deploy("batch", window, `sleep.nap = "500ms"`) },
		"starved": func(t *testing.T) *app {
			const sliver = "limits.cpu = 0.01" // The kernel counts at most one tick of that before a nap.
			return startNode(t).deployWithLimits("batch", window, `sleep.nap = "500ms"`, sliver)
		},
		"container": func(t *testing.T) *app {
			a := startDockerNode(t).container("batch", window)
			a.deploy()
			return a
		},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			a := deploy(t)
			a.turnOn("hold")
			check.Equal(t, "status", a.get("/compute").status, http.StatusAccepted)
			eventually(t, "it is seen to work", func() bool { return slices.Equal(a.awakeBecause(), []lifecycle.AwakeCode{lifecycle.AwakeWorking}) })
			check.Contains(t, a.order("why"), "it is working", "a core")
			a.turnOff("hold")
			a.awaitPhase(lifecycle.PhaseAsleep)
			check.Equal(t, "computations that ended", a.count("computed"), 1)
		})
	}
}

func TestAppThatOptsOutSleepsWhileItComputes(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("batch", idlesSoon, `sleep.working = "ignore"`)
	a.turnOn("hold")
	check.Equal(t, "status", a.get("/compute").status, http.StatusAccepted)
	a.awaitPhase(lifecycle.PhaseAsleep)
	check.Equal(t, "computations that ended", a.count("computed"), 0)
}

func TestAppThatOutlastsItsGraceIsReportedAsKilled(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	stubborn, prompt := n.deploy("stubborn", `stop.grace = "100ms"`), n.deploy("prompt", `stop.grace = "1m"`)
	stubborn.turnOn("linger")
	stubborn.order("sleep")
	prompt.order("sleep")
	const report = "it was killed, as it was still running 100ms after SIGTERM"
	check.Contains(t, stubborn.lastEvent().Detail, report)
	check.Contains(t, stubborn.order("logs"), report)
	check.Equal(t, "what is said of one that exits", prompt.lastEvent().Detail, "")
}
