package supervisor_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestSwapThatCannotTakeItsSnapshotLeavesTheOldReleaseServing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		l := n.Ledger("blog")
		l.Store(1)
		check.Write(t, n.Private(""), "snapshots", "a file is in the way")
		l.Configure(fakenode.Migrating)
		check.Contains(t, l.FailsToDeploy(), "deploy.snapshot = false", "v1 is serving")
		l.AssertHas("1", "")
	})
}

func TestUndoLeavesADependencyThatHasVisitorsOfItsOwn(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		db := n.Ledger("db")
		web := n.Deploy("web", fakenode.NeedsDB, fakenode.ByAuto, `deploy.on_failure = "auto"`)
		db.Store(1)
		web.TurnOn("deaf@v2")
		web.Deploy("--detach")
		starting := web.Await("start", 2)
		db.Store(2)
		n.KillProcess(starting.PID)
		check.Contains(t, web.AwaitEvent(lifecycle.Restored, 1).Detail, "could not be restored", "its dependency db takes visitors")
		web.AssertDown(2)
		db.AssertHas("1 2", "")
	})
}

func TestRollbackSaysSoIfItCouldNotRestoreTheData(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Ledger("db")
		web := n.Deploy("web", fakenode.NeedsDB, fakenode.ByAuto, `deploy.on_failure = "auto"`)
		web.TurnOn("deaf@v2")
		web.Deploy("--detach")
		web.Await("start", 2)

		check.Contains(t, n.Exits(0, "rollback", "web"), "the data of web was not restored", "its dependency db takes visitors")
	})
}
