package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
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

		restored := check.Decode[types.Restored](t, n.run("data", "restore", "blog", first, "--json"))
		check.Equal(t, "files that changed", restored.Examples, []string{"ledger.db", "note"})
		l.assertHas("-1", "old")
		check.Contains(t, n.run("data", "restore", "blog", restored.Kept.String()), "every write", "brings back")
		l.assertStoredOnce(samples)

		n.run("data", "rm", "blog", first)
		check.Contains(t, n.exits(1, "data", "restore", "blog", first), "has no snapshot")
		check.Contains(t, n.exits(2, "data", "restore", "blog"), "give a snapshot or a time")
		check.Contains(t, n.exits(1, "data", "restore", "blog", "--at", "1s"), "data.replicate")
		n.run("rm", "blog", "--delete-data", "--yes")
		check.Equal(t, "files left of its snapshots", filesIn(t, n.private("snapshots")), nil)
	})
}

func filesIn(t *testing.T, dir string) (files []string) {
	t.Helper()
	check.OK(t, filepath.WalkDir(dir, func(path string, e os.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files = append(files, path)
		}
		return nil
	}))
	return files
}

func TestFailedHoldReleaseIsUndoneWhileRequestsWait(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	l := n.ledger("blog")
	visitors := l.startStoring(2)
	visitors.awaitServed()
	l.configure(negating(), undoing, `env.BROKEN = "1"`)
	check.Contains(t, l.failsToDeploy(), "v1 is serving", "data as it was before")
	visitors.awaitServed()
	l.assertStoredOnce(visitors.stop())
	check.Equal(t, "marker", l.status().Marker, 0)
	check.Equal(t, "restores", len(l.eventsOf(lifecycle.Restored)), 1)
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
	check.Equal(t, "deliveries", a.count("delivery"), 1)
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
			check.Contains(t, n.exits(1, "rollback", "blog", "v1", "--restore-data"), "no snapshot", "nothing was changed")
			l.assertHas("1 2", "")
		})
	}
}
