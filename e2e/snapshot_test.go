package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

const undoing = `deploy.on_failure = "restore"`

func TestSnapshotUnderLoadDropsNothingAndItsRestoreCanBeTakenBack(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, n *node) {
		n.start()
		l := n.ledger("blog")
		l.store(-1)
		l.jot("old")
		first := l.snapshot()
		visitors := l.startStoring(2)
		visitors.awaitServed()
		l.snapshot()
		visitors.awaitServed()
		samples := visitors.stop()
		l.jot("new")

		restored := decode[types.Restored](t, n.run("data", "restore", "blog", first, "--json"))
		equal(t, "files that changed", restored.Examples, []string{"ledger.db", "note"})
		l.assertHas("-1", "old")
		contains(t, n.run("data", "restore", "blog", restored.Kept.String()), "every write", "brings back")
		l.assertStoredOnce(samples)

		n.run("data", "rm", "blog", first)
		contains(t, n.exits(1, "data", "restore", "blog", first), "has no snapshot")
		contains(t, n.exits(2, "data", "restore", "blog"), "give a snapshot or a time")
		contains(t, n.exits(1, "data", "restore", "blog", "--at", "1s"), "data.replicate")
		n.run("rm", "blog", "--delete-data", "--yes")
		equal(t, "files left of its snapshots", filesIn(t, n.private("snapshots")), nil)
	})
}

func filesIn(t *testing.T, dir string) (files []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, e os.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files = append(files, path)
		}
		return nil
	}))
	return files
}

func TestPulledDataCanBePushedToAnotherInstance(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog")
	l.store(1, 2)
	l.jot("hello")
	acme, dir := ledger{l.add("acme")}, filepath.Join(t.TempDir(), "new", "dir")
	contains(t, n.exits(1, "data", "pull", "blog/acme", dir), "never run")
	equal(t, "a directory after a failed pull", exists(dir), false)
	n.run("data", "pull", "blog", dir)
	equal(t, "sum of the pulled numbers", querySQL(t, filepath.Join(dir, "ledger.db"), "SELECT sum(n) FROM numbers"), "3")
	contains(t, n.exits(2, "data", "pull", "blog", dir), "not empty")

	acme.store(7)
	n.run("data", "push", "blog/acme", dir)
	acme.store(3)
	acme.assertHas("1 2 3", "hello")
	archive := n.run("data", "pull", "blog/acme", "-", "--snapshot", acme.snapshots(snapshot.Replaced)[0].ID.String())
	contains(t, n.Try(archive[:len(archive)/2], "data", "push", "blog", "-").Stderr, "bundle")
	l.assertHas("1 2", "hello")
	equal(t, "exit status", n.Try(archive, "data", "push", "blog", "-").Status, 0)
	l.assertHas("7", "")
}

func TestPreviewFromAnInstanceHasItsDataAndIsNotMigratedAgain(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", negating())
	l.store(1)
	copied := ledger{l.add("test", "--from", "blog", "--ttl", "1h")}
	copied.store(2)
	copied.assertHas("1 2", "")
	l.assertHas("1", "")
	equal(t, "preview", copied.status().Preview, true)
	contains(t, n.exits(1, "instance", "add", "blog/test", "--from", "blog"), "exists")
	contains(t, n.exits(2, "instance", "add", "shop/test", "--from", "blog"), "blog/test")
	l.deploy("--preview", "test")
	copied.assertHas("-1 -2", "")
}

func TestRollbackRestoresTheDataOfEveryInstanceThatWasMigrated(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", negating())
	acme, sleeper := ledger{l.add("acme")}, ledger{l.add("sleeper")}
	for _, each := range []ledger{l, acme, sleeper} {
		each.store(1)
		each.awaitGood(1)
	}
	sleeper.order("sleep")
	l.deploy()
	l.store(2)
	l.jot("since")

	done := n.Try("", "rollback", "blog", "--restore-data")
	equal(t, "exit status", done.Status, 0)
	contains(t, done.Stderr, "blog has its data of", "changed: ledger.db, note", "blog/acme has its data of")
	lacks(t, done.Stderr, "blog/sleeper has")
	for _, each := range []ledger{l, acme, sleeper} {
		each.assertHas("1", "")
		each.assertServes("v1")
	}

	n.run("promote", "blog", "v2")
	l.assertHas("-1", "") // The restore took the record of the migration back too.
	n.run("data", "restore", "blog", l.snapshots(snapshot.Replaced)[0].ID.String())
	l.assertHas("-1 2", "since")
}

func TestRollbackWithNoSnapshotToRestoreChangesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", negating(), "deploy.snapshot = false")
	l.store(1)
	l.deploy()
	contains(t, n.exits(1, "rollback", "blog", "--restore-data"), "has no snapshot", "nothing was changed")
	l.assertServes("v2")
	l.assertHas("-1", "")
}

func TestRestoreRevivesAnInstanceThatIsDownHoweverOftenItWasRetried(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog")
	l.store(1)
	l.configure(negating(), `env.BROKEN = "1"`)
	contains(t, l.failsToDeploy(), "--restore-data")
	for range 4 {
		n.exits(1, "retry", "blog")
	}
	l.assertDown(2)
	n.run("rollback", "blog", "--restore-data")
	l.assertHas("1", "")
	equal(t, "marker", l.status().Marker, 0)
}

func TestFailedHoldReleaseIsUndoneWhileRequestsWait(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	l := n.ledger("blog")
	visitors := l.startStoring(2)
	visitors.awaitServed()
	l.configure(negating(), undoing, `env.BROKEN = "1"`)
	contains(t, l.failsToDeploy(), "v1 is serving", "data as it was before")
	visitors.awaitServed()
	l.assertStoredOnce(visitors.stop())
	equal(t, "marker", l.status().Marker, 0)
	equal(t, "restores", len(l.eventsOf(lifecycle.Restored)), 1)
}

func TestHoldReleaseThatHasServedIsNotUndone(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog")
	a.configure(migrating(), undoing, `deploy.settle = "1h"`)
	a.deploy("--detach")
	a.awaitServing(2)
	served(t, a.post("/deliver?n=1", ""))
	answered(t, a.post("/crash?slowly", ""), http.StatusBadGateway, "upstream")
	a.assertDown(2)
	equal(t, "deliveries", a.count("delivery"), 1)
}

func TestSwapThatCannotTakeItsSnapshotLeavesTheOldReleaseServing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog")
	l.store(1)
	write(t, n.private(""), "snapshots", "a file is in the way")
	l.configure(negating())
	contains(t, l.failsToDeploy(), "deploy.snapshot = false", "v1 is serving")
	l.assertHas("1", "")
}

func TestRollbackDoesNotRestoreTheSnapshotOfAnEarlierSwap(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog")
	l.store(1)
	n.run("deploy", l.dir, "--swap", "hold")
	l.store(2)
	n.run("deploy", l.dir, "--swap", "overlap")
	contains(t, n.exits(1, "rollback", "blog", "--restore-data"), "no snapshot", "nothing was changed")
	l.assertHas("1 2", "")
}

func TestRollbackDoesNotRestoreASnapshotThatTheDataHasGoneOnFrom(t *testing.T) {
	t.Parallel()
	for where, keys := range map[string][]string{"on the node": nil, "parked": {replicated, parksSoon}} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			l := n.ledger("blog", keys...)
			l.store(1)
			n.run("deploy", l.dir, "--swap", "hold")
			l.configure(append(keys, "deploy.snapshot = false")...)
			n.run("deploy", l.dir, "--swap", "hold")
			if keys != nil {
				l.order("sleep")
				l.awaitPhase(lifecycle.PhaseParked)
			}
			n.run("rollback", "blog", "v1", "--restore-data")
			l.store(2)
			n.run("promote", "blog", "v3")
			contains(t, n.exits(1, "rollback", "blog", "v1", "--restore-data"), "no snapshot", "nothing was changed")
			l.assertHas("1 2", "")
		})
	}
}

func TestRollbackRestoresOneReleaseAtATime(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog")
	l.store(1)
	n.run("deploy", l.dir, "--swap", "hold")
	l.store(2)
	n.run("deploy", l.dir, "--swap", "hold")
	l.store(3)
	n.run("rollback", "blog", "v2", "--restore-data")
	l.assertHas("1 2", "")
	n.run("rollback", "blog", "v1", "--restore-data")
	l.assertHas("1", "")
}
