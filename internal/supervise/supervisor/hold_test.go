package supervisor_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestMigrationRunsOnceForEachInstance(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Migrating)
		acme := a.Add("acme")
		acme.Visit("/")
		acme.AwaitGood(1)
		acme.Order("sleep")
		a.Deploy()
		check.Equal(t, "migrations of a sleeper", acme.Story("migrate"), "migrate v1")
		acme.AssertServes("v2")
		acme.AwaitGood(2)

		n.Run("env", "set", "blog", "KEY=1")
		a.Order("restart")
		n.Stop()
		n.Start()
		for _, instance := range []*fakenode.App{a, acme} {
			instance.AssertServes("v2")
			check.Equal(t, "migrations of "+instance.Name, instance.Story("migrate"), "migrate v1, migrate v2")
			instance.AssertNeverShared()
		}
	})
}

func TestHoldTimeoutEndsAMigration(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Configure(fakenode.Migrating, `deploy.hold_timeout = "5s"`, `deploy.snapshot = false`)
		a.TurnOn("migrate-hold")
		start := time.Now()
		check.Contains(t, a.FailsToDeploy(), "deploy.hold_timeout", "blog is down")
		check.Near(t, "time that the migration had", time.Since(start), 5*time.Second)
		a.AssertDown(2)
		fakenode.Eventually(t, "the migration has gone", func() bool { return n.PIDs() == nil })
	})
}

func TestHoldTimeoutAndNotMaxWaitBoundsTheWaiters(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.ByHold, `stop.grace = "10m"`)
		a.Configure(fakenode.ByHold, `stop.grace = "10m"`, `deploy.hold_timeout = "1s"`, `wake.max_wait = "100ms"`)
		a.TurnOn("linger")
		a.Deploy("--detach")
		a.Await("signal", 1)
		start := time.Now()
		fakenode.Answered(t, a.Get("/"), http.StatusServiceUnavailable, "wake-timeout")
		check.Near(t, "wait", time.Since(start), time.Second)

		a.TurnOff("linger")
		a.AwaitServing(2)
	})
}

func TestReleaseAfterASkippedHoldReleaseIsHeldToo(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		acme := a.Add("acme")
		acme.Visit("/")
		acme.AwaitGood(1)
		acme.Order("sleep")
		n.Run("ship", a.Dir, "--swap", "hold")
		a.Deploy()
		a.AssertSwappedBy(rollout.Hold)
		a.AssertStory("start v1, exit v1, start v3")
		a.Deploy()
		a.AssertSwappedBy(rollout.Overlap)

		acme.TurnOn(acme.Own("fail"))
		acme.AssertDown(4)
		acme.AssertStory("start v1, exit v1, start v4")
	})
}

func TestShutdownAndStopCancelAFirstRunAndKeepItsMarker(t *testing.T) {
	t.Parallel()
	for title, interrupt := range map[string]func(*fakenode.App){
		"shutdown": func(a *fakenode.App) { a.Node.Stop(); a.Node.Start() },
		"stop":     func(a *fakenode.App) { a.Order("stop") },
	} {
		t.Run(title, func(t *testing.T) {
			fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
				a := n.Deploy("blog", fakenode.Migrating)
				a.TurnOn("unready@v2")
				deploy := a.BeginDeploy()
				a.Await("listen", 2)
				interrupt(a)
				n.AssertNothingRuns()
				result := deploy.Wait()
				check.Equal(t, "exit status of the deploy", result.Status, 1)
				check.Lacks(t, result.Stderr, "halted")
				s := a.Status()
				check.Equal(t, "marker", s.Marker, 2)
				check.Equal(t, "halt", s.Halt, nil)
				check.Contains(t, n.Exits(1, "promote", "blog", "v1"), "may have migrated")

				a.TurnOff("unready@v2")
				a.Order("start")
				a.AssertServes("v2")
				a.AwaitGood(2)
				a.AssertStory("migrate v1, start v1, exit v1, migrate v2, start v2, exit v2, start v2")
				check.Equal(t, "halts", len(a.EventsOf(lifecycle.Halted)), 0)
			})
		})
	}
}

// A database writes its first files as it starts, and the next command may come at once.
func TestFileThatWasJustWrittenRulesOutAnOverlap(t *testing.T) {
	t.Parallel()
	for title, swap := range map[string]func(*fakenode.App){
		"deploy":             func(a *fakenode.App) { a.Deploy() },
		"restart":            func(a *fakenode.App) { a.Order("restart") },
		"app's secrets":      func(a *fakenode.App) { a.Node.Run("env", "set", "web", "KEY=1") },
		"instance's secrets": func(a *fakenode.App) { a.Node.Run("env", "set", a.Name, "KEY=1") },
	} {
		for _, writer := range []string{"web", "db"} {
			t.Run(title+"/"+writer, func(t *testing.T) {
				fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
					db := n.App("db", "public = false")
					web := n.App("web", fakenode.NeedsDB, fakenode.ByAuto)
					db.TurnOn("stateless")
					web.TurnOn("stateless")
					db.Deploy()
					web.Deploy()
					acme := web.Add("acme")
					acme.Visit("/")
					acme.AwaitGood(1)

					written := acme
					if writer == "db" {
						written = db.Instance("acme")
					}
					check.Write(t, written.DataDir(), "just-written", "")
					swap(acme)
					check.Equal(t, "the way of the swap", acme.AwaitEvent(lifecycle.Swapped, 1).Detail, string(rollout.Hold))
				})
			})
		}
	}
}
