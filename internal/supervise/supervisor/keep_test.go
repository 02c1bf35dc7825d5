package supervisor_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestDatabaseThenMigrationThenAppStartInThatOrder(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		db := n.Database("db")
		web := n.App("web", fakenode.NeedsDB, fakenode.Migrating)
		web.Deploy("--no-wake")
		db.TurnOn("deaf")
		visit := web.BeginVisit("/")
		db.Await("start", 2)
		check.Equal(t, "before the database is ready", web.Story("migrate", "start"), "")
		db.TurnOff("deaf")
		fakenode.Served(t, visit())
		web.Order("sleep")
		web.Visit("/")
		check.Equal(t, "migrations", web.Count("migrate"), 1)
		check.Equal(t, "first", web.Recorded("migrated", "start")[0].Kind, "migrated")
	})
}

func TestWhyCountsTheInstancesThatNeedADependency(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		db := n.Database("db")
		n.Deploy("web", fakenode.NeedsDB, fakenode.Worker(false)).Await("worker", 1)
		check.Contains(t, db.Order("why"), "web needs it")
		n.Deploy("admin", fakenode.NeedsDB)
		check.Contains(t, db.Order("why"), "web and 1 other instance need it")
	})
}

func TestDependencyThatDoesNotStartIsNamed(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		db := n.Database("db")
		web := n.Sleeper("web", fakenode.NeedsDB)
		sleepOnceUnneeded(t, db)
		db.TurnOn("fail")
		fakenode.Answered(t, web.Get("/"), http.StatusServiceUnavailable, "wake-failed")
		check.Contains(t, web.Order("status"), "it needs db", "exited with status 1")
		db.TurnOff("fail")
		db.Order("stop")
		check.Contains(t, n.Exits(1, "wake", "web"), "it needs db", "stopped")
		check.Equal(t, "starts", web.Count("start"), 1)
		db.Order("start")
		web.Order("wake")
	})
}

func TestDependencyMayTakeLongerThanItsOwnVisitorsWouldWait(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		db := n.Database("db", `wake.max_wait = "50ms"`)
		web := n.Sleeper("web", fakenode.NeedsDB)
		sleepOnceUnneeded(t, db)
		db.TurnOn("deaf")
		visit := web.BeginVisit("/")
		db.Await("start", 3)
		time.Sleep(300 * time.Millisecond)
		db.TurnOff("deaf")
		fakenode.Served(t, visit())
	})
}

func TestStopWhileADependencyStartsLetsItSleepAgain(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		db := n.Database("db", `sleep.idle = "1m"`)
		web := n.Sleeper("web", fakenode.NeedsDB)
		db.AwaitPhase(lifecycle.PhaseAsleep)
		db.TurnOn("deaf")
		visit := web.BeginVisit("/")
		db.Await("start", 3)
		web.Order("stop")
		fakenode.Answered(t, visit(), http.StatusServiceUnavailable, "stopped")
		db.TurnOff("deaf")
		db.AwaitPhase(lifecycle.PhaseAsleep)
		check.Equal(t, "starts", web.Count("start"), 1)
	})
}

// sleepOnceUnneeded puts a dependency to sleep as soon as its dependents have let go of it.
func sleepOnceUnneeded(t *testing.T, a *fakenode.App) {
	t.Helper()
	fakenode.Eventually(t, "nothing needs "+a.Name, func() bool { return !slices.Contains(a.AwakeBecause(), lifecycle.AwakeNeeded) })
	a.Order("sleep")
}

func TestDependencyStaysAwakeThroughAStartUpLongerThanItsIdleWindow(t *testing.T) {
	fakenode.Config{SlowStart: 5 * time.Second}.Run(t, func(t *testing.T, n *fakenode.Node) {
		db := n.Database("db", `sleep.idle = "1s"`)
		web := n.Deploy("web", fakenode.NeedsDB)
		n.Kill()
		n.Start()
		check.Contains(t, n.Exits(1, "sleep", "db"), "web")
		db.AssertLife("start signal exit start")

		web.Order("sleep")
		time.Sleep(2 * time.Second)
		check.Equal(t, "its phase once nothing needs it", db.Status().Phase, lifecycle.PhaseAsleep)
	})
}
