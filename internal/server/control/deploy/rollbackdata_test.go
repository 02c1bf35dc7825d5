package deploy_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestRollbackRestoresTheDataOfEveryInstanceThatWasMigrated(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		l := n.Ledger("blog", fakenode.Migrating)
		acme, sleeper := fakenode.Ledger{App: l.Add("acme")}, fakenode.Ledger{App: l.Add("sleeper")}
		for _, each := range []fakenode.Ledger{l, acme, sleeper} {
			each.Store(1)
			each.AwaitGood(1)
		}
		sleeper.Order("sleep")
		l.Deploy()
		l.Store(2)
		l.Jot("since")

		done := n.Try("", "rollback", "blog", "--restore-data")
		check.Equal(t, "exit status", done.Status, 0)
		check.Contains(t, done.Stderr, "blog has its data of", "changed: note, numbers", "blog/acme has its data of")
		check.Lacks(t, done.Stderr, "blog/sleeper has")
		for _, each := range []fakenode.Ledger{l, acme, sleeper} {
			each.AssertHas("1", "")
			each.AssertServes("v1")
		}

		n.Run("promote", "blog", "v2")
		l.AssertHas("-1", "") // The restore took the record of the migration back too.
		n.Run("data", "restore", "blog", l.Snapshots(snapshot.Replaced)[0].ID.String())
		l.AssertHas("-1 2", "since")
	})
}

func TestRollbackWithNoSnapshotToRestoreChangesNothing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		l := n.Ledger("blog", fakenode.Migrating, "deploy.snapshot = false")
		l.Store(1)
		l.Deploy()
		check.Contains(t, n.Exits(1, "rollback", "blog", "--restore-data"), "has no snapshot", "nothing was changed")
		l.AssertServes("v2")
		l.AssertHas("-1", "")
	})
}

func TestRestoreRevivesAnInstanceThatIsDownHoweverOftenItWasRetried(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		l := n.Ledger("blog")
		l.Store(1)
		l.Configure(fakenode.Migrating)
		l.TurnOn("migrate-fail@v2")
		check.Contains(t, l.FailsToDeploy(), "--restore-data")
		for range 4 {
			n.Exits(1, "retry", "blog")
		}
		l.AssertDown(2)
		n.Run("rollback", "blog", "--restore-data")
		l.AssertHas("1", "")
		check.Equal(t, "marker", l.Status().Marker, 0)
	})
}

func TestRollbackDoesNotRestoreTheSnapshotOfAnEarlierSwap(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		l := n.Ledger("blog")
		l.Store(1)
		n.Run("deploy", l.Dir, "--swap", "hold")
		l.Store(2)
		n.Run("deploy", l.Dir, "--swap", "overlap")
		check.Contains(t, n.Exits(1, "rollback", "blog", "--restore-data"), "no snapshot", "nothing was changed")
		l.AssertHas("1 2", "")
	})
}

func TestRollbackRestoresOneReleaseAtATime(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		l := n.Ledger("blog")
		l.Store(1)
		n.Run("deploy", l.Dir, "--swap", "hold")
		l.Store(2)
		n.Run("deploy", l.Dir, "--swap", "hold")
		l.Store(3)
		n.Run("rollback", "blog", "v2", "--restore-data")
		l.AssertHas("1 2", "")
		n.Run("rollback", "blog", "v1", "--restore-data")
		l.AssertHas("1", "")
	})
}
