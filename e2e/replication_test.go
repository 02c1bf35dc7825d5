package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestBucketHasWhatAnAppFlushesAsItSleeps(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, n *node) {
		n.useS3()
		n.start()
		l := n.ledger("blog", replicated, `env.FLUSH = "3s"`)
		l.store(1)
		l.jot("hello")
		l.order("sleep")
		status := l.status()
		check.Equal(t, "the copy is current", status.Replication.Current, true)
		n.assertNothingRuns()
		check.OK(t, fstree.Remove(*status.DataDir))
		l.assertHas("1 999", "hello")
		l.awaitHealthyCopy() // The replication agent works under this user too.
		check.Equal(t, "databases", l.status().Replication.Databases, []string{"ledger.db"})
		n.powerOff() // Cutting the power saves the wait for another flush.
	})
}

func TestLostDiskLosesNoStreamedCommitOrFile(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t, "--bucket", t.TempDir())
	l := n.ledger("blog", replicated)
	saved := n.run("backup", "-")
	l.jot("copied")
	served(t, l.post("/pad?mb=3", "")) // The instance's next stream then reuses the copy's chunks.
	l.order("sleep")
	l.store(1, 2)
	l.jot("streamed")
	l.awaitStreamed()
	check.Contains(t, l.order("status"), " behind")
	n.lose()

	check.Equal(t, "exit status", n.Try(saved, "restore", "-").Status, 0)
	n.start()
	l.assertHas("1 2", "streamed")
}

func TestNodeFromAnOldBackupFindsWhatHasHappenedSinceInTheBucket(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--bucket", t.TempDir())
	l := n.ledger("blog", replicated, parksSoon)
	l.store(1)
	l.order("sleep")
	l.awaitEvent(lifecycle.Parked, 1)
	unused := ledger{n.ledger("shop", replicated).add("acme")}
	saved := n.run("backup", "-")
	unused.store(7)
	unused.order("sleep")
	l.configure(replicated, negating())
	l.deploy()
	l.order("sleep")
	n.lose()

	check.Equal(t, "exit status", n.Try(saved, "restore", "-").Status, 0)
	n.start()
	unused.assertHas("7", "")
	check.Contains(t, n.exits(1, "wake", "blog"), "v2 has run on the copy", "--at now")
	n.run("data", "restore", "blog", "--at", "now")
	l.deploy()
	l.assertHas("-1", "")
}

func TestMigrationThatTheBucketLacksRunsAgainOnItsCopy(t *testing.T) {
	t.Parallel()
	bucketDir, earlier := t.TempDir(), t.TempDir()
	copies := filepath.Join(bucketDir, "instances")
	n := startNode(t, "--bucket", bucketDir)
	l := n.ledger("blog", replicated)
	l.store(1)
	l.order("sleep")
	check.OK(t, os.CopyFS(earlier, os.DirFS(copies)))
	l.configure(replicated, negating())
	l.deploy()
	l.order("sleep")

	check.OK(t, errors.Join(fstree.Remove(*l.status().DataDir), os.RemoveAll(copies), os.CopyFS(copies, os.DirFS(earlier))))
	l.assertHas("-1", "")
}

// lose ends a node and its apps with no warning, and deletes its state.
func (n *node) lose() {
	n.t.Helper()
	n.powerOff()
	check.OK(n.t, fstree.Remove(n.State()))
}

func TestDatabasesAndFilesAreRestoredToAPointInTime(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	l := n.ledger("blog", replicated, `data.sync_every = "100ms"`)
	l.store(1)
	l.jot("then")
	l.awaitStreamed()
	then := time.Now().Format(time.RFC3339Nano)
	l.store(2)
	l.jot("later")
	l.awaitStreamed()

	earlier := ledger{l.add("earlier", "--from", "blog", "--at", then)}
	earlier.assertHas("1", "then")
	check.Equal(t, "stops of the source", l.history(), "wake")
	check.Lacks(t, n.run("data", "restore", "blog", "--at", then), "other than databases")
	l.assertHas("1", "then")
	check.Contains(t, n.exits(1, "data", "restore", "blog", "--at", "24h"), "nothing of blog from as early as")
	check.Contains(t, n.exits(2, "data", "restore", "blog", "--at", "2999-01-01 00:00"), "yet to come")
}

func TestParkedInstanceIsWokenByARequestOrATimerWithItsSnapshots(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", replicated, parksSoon, sweep(rarely, `path = "/?n=2"`))
	l.store(1)
	l.jot("hello")
	snapshot := l.snapshot()
	l.order("wake")
	parked := len(l.eventsOf(lifecycle.Parked)) // The instance may have been parked already, while it was stopped for the snapshot.
	l.order("sleep")
	l.awaitPhase(lifecycle.PhaseParked)
	l.awaitEvent(lifecycle.Parked, parked+1)
	check.Equal(t, "its directory exists", check.Exists(l.dataDir()), false)
	check.Equal(t, "snapshots on the node", filesIn(t, n.private("snapshots")), nil)
	check.Contains(t, n.exits(1, "deploy", l.dir, "--seed", t.TempDir()), "has data in the bucket")

	n.stop()
	n.start()
	check.Equal(t, "phase", l.status().Phase, lifecycle.PhaseParked)
	n.run("schedule", "run", "blog", "sweep")
	l.awaitPhase(lifecycle.PhaseParked)
	l.assertHas("1 2", "hello")
	l.order("sleep")
	l.awaitPhase(lifecycle.PhaseParked)
	n.run("data", "restore", "blog", snapshot)
	l.assertHas("1", "hello")

	l.order("sleep")
	l.awaitPhase(lifecycle.PhaseParked)
	check.Contains(t, n.run("rm", "blog"), n.private("bucket"))
	l.deploy("--reuse-data")
	l.assertHas("1", "hello")
	n.run("app", "rm", "blog", "--delete-data", "--yes")
	check.Equal(t, "objects", filesIn(t, n.private("bucket")), nil)
}

func TestParkingUnderRequestsLosesNoWrite(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", replicated, parksSoon)
	visitors := l.startStoring(0)
	for round := range 12 {
		visitors.once()
		slept := n.begin("sleep", "blog")
		eventually(t, "it has stopped", func() bool { return l.status().Serving == 0 })
		// The pause grows so that the request meets every step of the parking.
		time.Sleep(time.Duration(round*round) * time.Millisecond)
		visitors.once()
		slept()
	}
	l.assertStoredOnce(visitors.stop())
}

func TestWarmCopyIsNotDownloadedAndASleeperIsCopiedWhenReplicationBegins(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog")
	l.store(1)
	l.order("sleep")
	l.configure(replicated)
	l.deploy("--no-wake")
	eventually(t, "it has been copied", func() bool { return l.status().Replication.Current })
	check.OK(t, os.RemoveAll(n.private("bucket")))
	l.assertHas("1", "")
	l.order("sleep")
	check.Equal(t, "copies in a bucket that had lost them", len(l.snapshots(snapshot.Asleep)), 1)
	check.Equal(t, "restores", len(l.eventsOf(lifecycle.Unparked)), 0)
}

func TestMissingOrCorruptCopyIsAnErrorAndNeverAnEmptyDirectory(t *testing.T) {
	t.Parallel()
	n, server := startNodeOnS3(t)
	l := n.ledger("blog", replicated, parksSoon)
	l.store(1)
	l.order("sleep")
	l.awaitEvent(lifecycle.Parked, 1)
	bucket, aside := filepath.Join(server.Dir, "instances"), filepath.Join(server.Dir, "aside")
	check.OK(t, os.Rename(bucket, aside))
	answered(t, l.get("/"), http.StatusServiceUnavailable, "wake-failed")
	check.Contains(t, l.order("status"), "should have a copy")

	check.OK(t, os.Rename(aside, bucket))
	chunks, err := filepath.Glob(filepath.Join(bucket, "*", "chunks", "*"))
	check.OK(t, err)
	heads, err := filepath.Glob(filepath.Join(bucket, "*", "head"))
	check.OK(t, err)
	for _, paths := range [][]string{chunks, heads} {
		repair := corrupt(t, paths)
		check.Contains(t, n.exits(1, "wake", "blog"), "damaged")
		check.Equal(t, "its directory exists", check.Exists(l.dataDir()), false)
		repair()
	}
	l.order("wake")
	l.assertHas("1", "")
}

// corrupt changes the first byte of each file, and returns a function that changes them back.
func corrupt(t *testing.T, paths []string) (repair func()) {
	flip := func() {
		for _, path := range paths {
			content, err := os.ReadFile(path)
			check.OK(t, err)
			content[0] ^= 0xff
			check.OK(t, os.WriteFile(path, content, 0o600))
		}
	}
	flip()
	return flip
}

func TestCorruptCopyIsRepairedBeforeTheDirectoryIsDropped(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", replicated)
	l.store(1)
	l.order("sleep")
	for _, path := range filesIn(t, n.private("bucket")) {
		if strings.Contains(path, "/chunks/") {
			check.Write(t, filepath.Dir(path), filepath.Base(path), "rot")
		}
	}
	l.configure(replicated, parksSoon)
	l.deploy("--no-wake")
	l.awaitPhase(lifecycle.PhaseParked)
	l.assertHas("1", "")
}

func TestStreamGoesOnAfterAnUpgradeAndACrash(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := n.ledger("blog", replicated)
	l.store(1)
	n.upgrade()
	l.store(2)
	n.awaitOneProcess()
	n.kill()
	n.start()
	l.store(3)
	l.awaitStreamed()
	l.loseData()
	l.assertHas("1 2 3", "")
}

func TestContainersDataIsStreamedParkedAndRestoredWithItsOwners(t *testing.T) {
	t.Parallel()
	require.Part(t, process.FindLandlock() > 1, "Landlock")
	for _, user := range []string{"0:0", "1234:1234"} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			n := startDockerNode(t)
			image := n.engine.Make(dockertest.Image{
				Programs: []string{ledgerApp}, Changes: []string{fmt.Sprintf("CMD [%q]", ledgerApp), "EXPOSE 3000", "USER " + user},
			})
			l := ledger{n.container("blog", fmt.Sprintf("image = %q", image), replicated, parksSoon)}
			l.deploy()
			l.store(1)
			l.jot("hello")
			l.awaitHealthyCopy()
			then := time.Now().Format(time.RFC3339Nano)
			l.order("sleep")
			l.awaitEvent(lifecycle.Parked, 1)
			l.store(2)
			l.assertHas("1 2", "hello")
			n.run("data", "restore", "blog", "--at", then)
			l.store(3)
			check.Equal(t, "numbers", l.visit("/").body, "1 3")
			l.awaitHealthyCopy()
		})
	}
}
