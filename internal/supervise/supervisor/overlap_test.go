package supervisor_test

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestOldLaunchStaysUntilTheNewOneHasSettled(t *testing.T) {
	const settle = 500 * time.Millisecond
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Configure(`deploy.settle = "500ms"`)
		a.TurnOn("unready@v2")
		a.Deploy("--detach")
		a.Await("listen", 2)
		ready := time.Now()
		a.TurnOff("unready@v2")
		a.Await("signal", 1)
		check.Near(t, "time from readiness to the old launch's signal", time.Since(ready), settle)
		check.Equal(t, "good release", a.Status().Good, 2)
	})
}

func TestCrashBeforeSettlingSwitchesStraightBack(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		old := a.Visit("/").PID()
		a.Configure(fakenode.Unsettling)
		deploy := a.BeginDeploy()
		a.AwaitServing(2)
		a.AssertServes("v2")
		a.Post("/crash", "")

		result := deploy.Wait()
		check.Equal(t, "exit status", result.Status, 1)
		check.Contains(t, result.Stderr, "v2 crashed", "status 3", "halted", "v1 is serving")
		check.Equal(t, "process", a.Visit("/").PID(), old)
		a.AssertStory("start v1, start v2")
		a.AssertHistory("wake swap crash halt swap")
	})
}

func TestCrashAfterSettlingIsNoVerdictOnTheRelease(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Deploy()
		a.Post("/crash", "")
		a.AwaitEvent(lifecycle.Crashed, 1)
		a.AssertServes("v2")
		check.Equal(t, "halt", a.Status().Halt, nil)
	})
}

func TestRollbackBeforeSettlingReturnsToTheSameProcess(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		old := a.Visit("/").PID()
		a.Configure(fakenode.Unsettling)
		a.Deploy("--detach")
		a.AwaitServing(2)
		a.Order("rollback")
		check.Equal(t, "process", a.Visit("/").PID(), old)
		a.Await("exit", 1)
		a.AssertStory("start v1, start v2, exit v2")
	})
}

func TestFailureBesideTheOldReleaseSuggestsHold(t *testing.T) {
	const hint = `set deploy.swap = "hold"`
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.TurnOn("jealous")
		check.Contains(t, a.FailsToDeploy(), "the data is locked", hint)
		a.AssertServes("v1")
		a.Deploy("--swap", "hold")
		a.AssertServes("v3")

		a.Order("sleep")
		a.TurnOn("fail@v4")
		check.Lacks(t, a.FailsToDeploy(), hint)
	})
}
