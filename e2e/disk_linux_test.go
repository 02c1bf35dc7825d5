package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// onSmallDisk returns a node whose state has a filesystem to itself, and a
// function that fills that and returns the file to remove.
func onSmallDisk(t *testing.T) (n *node, fill func() string) {
	t.Helper()
	require.Root(t)
	n = newNode(t)
	check.OK(t, os.Mkdir(n.State(), 0o700))
	require.Part(t, syscall.Mount("tmpfs", n.State(), "tmpfs", 0, "size=4m,mode=700") == nil, "the right to mount a tmpfs")
	t.Cleanup(func() {
		n.finish(n.Dir)
		check.OK(t, syscall.Unmount(n.State(), syscall.MNT_DETACH))
	})
	return n, func() string {
		filler := filepath.Join(n.State(), "filler")
		var disk syscall.Statfs_t
		check.OK(t, syscall.Statfs(n.State(), &disk))
		if err := os.WriteFile(filler, make([]byte, (disk.Blocks+1)*uint64(disk.Bsize)), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: got %v, want %v", err, syscall.ENOSPC)
		}
		return filler
	}
}

// useUpReserve removes the disk reserve of a running node, so that it cannot free any space.
func (n *node) useUpReserve() { check.OK(n.t, os.RemoveAll(string(statedir.Dir(n.State()).Reserve()))) }

func TestAppThatFillsTheDiskCanBeFoundAndStoppedAndHarmsNoWake(t *testing.T) {
	t.Parallel()
	n, _ := onSmallDisk(t)
	check.OK(t, syscall.Mount("tmpfs", n.State(), "tmpfs", syscall.MS_REMOUNT, "size=64m"))
	n.start()
	blog, hog := n.sleeper("blog"), n.deploy("hog")
	fill := func() {
		t.Helper()
		check.Contains(t, n.exits(1, "exec", "hog", "--", "sh", "-c", `exec cat /dev/zero >> "$DATA_DIR/huge"`), "No space left")
	}
	fill()
	check.Contains(t, n.Try("", "doctor", "--http", n.Addr).Stdout, "the apps that take most are hog (", "torpor stop hog")
	blog.visit("/")
	fill()
	blog.order("sleep")
	fill()
	hog.order("stop")
	fill()
	n.stop()
	// The write fails once the disk is full.
	fill = func() { _ = os.WriteFile(filepath.Join(n.State(), "apps", "hog", "more"), make([]byte, 16<<20), 0o600) }
	fill()
	n.start()
	blog.visit("/")
	n.run("rm", "hog", "--delete-data", "--yes")
	blog.deploy()
	blog.assertServes("v2")
}

func TestFullDiskWithNoReserveLeftRefusesChangesAndTheAppServesOn(t *testing.T) {
	t.Parallel()
	n, fill := onSmallDisk(t)
	n.start()
	a := n.deploy("blog")
	a.assertHistory("wake")
	n.useUpReserve()
	filler := fill()

	check.Contains(t, n.exits(1, "deploy", a.dir), "no space left")
	check.Contains(t, n.exits(1, "sleep", "blog"), "disk is full")
	a.visit("/")
	a.assertLife("start")
	a.order("stop") // The catalog has a little room of its own.

	check.OK(t, os.Remove(filler))
	a.order("start")
	a.deploy()
	a.assertServes("v2")
}

func TestRestoreThatFillsTheDiskLosesNothingAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	n, _ := onSmallDisk(t)
	check.OK(t, syscall.Mount("tmpfs", n.State(), "tmpfs", syscall.MS_REMOUNT, "size=16m"))
	n.useS3()
	n.start()
	l := n.ledger("blog", replicated, parksSoon)
	l.store(1)
	served(t, l.post("/pad?mb=2", ""))
	snapshot := l.snapshot()
	l.store(2)
	parked := len(l.eventsOf(lifecycle.Parked)) // The instance may have been parked already, while it was stopped for the snapshot.
	l.order("sleep")
	l.awaitEvent(lifecycle.Parked, parked+1)

	filler := leaveRoom(t, n.State(), 1<<20)
	check.Contains(t, n.exits(1, "wake", "blog"), "restore its data", "no space left")
	check.Equal(t, "its directory exists", check.Exists(l.dataDir()), false)
	check.Contains(t, l.order("status"), "no space left")
	check.Equal(t, "what the restore left", filesIn(t, filepath.Join(n.State(), "apps", "blog", "seeds")), nil)
	check.OK(t, os.Remove(filler))
	l.order("wake")
	l.assertHas("1 2", "")

	l.awaitHealthyCopy()
	filler = leaveRoom(t, n.State(), 1<<20)
	check.Contains(t, n.exits(1, "data", "restore", "blog", snapshot), "no space left")
	l.assertHas("1 2", "")
	check.OK(t, os.Remove(filler))
	n.run("data", "restore", "blog", snapshot)
	l.assertHas("1", "")
}

// leaveRoom fills all but some bytes of a disk, and returns the file to remove.
func leaveRoom(t *testing.T, dir string, room int64) string {
	t.Helper()
	var disk syscall.Statfs_t
	check.OK(t, syscall.Statfs(dir, &disk))
	return check.Write(t, dir, "filler", string(make([]byte, int64(disk.Bavail)*disk.Bsize-room)))
}

func TestFirstStartOnAFullDiskFailsAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	n, fill := onSmallDisk(t)
	filler := fill()
	if err := n.Start(); err == nil {
		t.Fatal("the node started")
	}
	check.Contains(t, n.Output(), "no space left")
	check.OK(t, os.Remove(filler))
	n.start()
	n.deploy("blog").visit("/")
}

func TestFailureThatAFullDiskAndACrashHidIsNotForgotten(t *testing.T) {
	t.Parallel()
	for swap, verify := range map[string]func(*app){
		byOverlap: func(a *app) { a.assertServes("v1") },
		byHold:    func(a *app) { a.assertDown(2) },
	} {
		t.Run(swap, func(t *testing.T) {
			t.Parallel()
			n, fill := onSmallDisk(t)
			n.start()
			a := n.deploy("blog", swap)
			a.turnOn("deaf@v2")
			a.deploy("--detach")
			starting := a.await("start", 2)
			n.run("events", "--tail", "0") // Reading events waits for the journal.
			n.useUpReserve()
			filler := fill()
			check.OK(t, syscall.Kill(starting.pid, syscall.SIGKILL))
			eventually(t, "the release is halted", func() bool { return a.status().Halt != nil })
			n.Kill()
			check.OK(t, os.Remove(filler))
			check.Lacks(t, n.querySQL("journal.db", "SELECT book FROM books"), "records")

			a.turnOff("deaf@v2")
			n.start()
			verify(a)
			check.Contains(t, n.exits(1, "promote", "blog", "v2"), "halted")
			check.Equal(t, "starts", a.story("start"), "start v1, start v2")
		})
	}
}

func TestRestartOnAFullDiskCountsAsACrashOnlyWithNoReserveLeft(t *testing.T) {
	t.Parallel()
	for title, hasReserve := range map[string]bool{"with a reserve": true, "with none": false} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			n, fill := onSmallDisk(t)
			check.OK(t, syscall.Mount("tmpfs", n.State(), "tmpfs", syscall.MS_REMOUNT, "size=64m"))
			n.start()
			a, starting := n.beginUndoableDeploy()
			n.run("events", "--tail", "0") // Reading events waits for the journal.
			if !hasReserve {
				n.useUpReserve()
			}
			n.pinDatabaseFiles()
			filler := fill()
			check.OK(t, n.Leave())
			check.Equal(t, "the node warned", strings.Contains(n.Output(), "will take this restart for a crash"), !hasReserve)
			check.Equal(t, "the handoff file exists", check.Exists(n.private("handoff.json")), hasReserve)

			check.OK(t, os.Remove(filler))
			n.start()
			check.Equal(t, "v2 still runs", alive(starting.pid), true)
			check.OK(t, syscall.Kill(starting.pid, syscall.SIGKILL))
			if hasReserve {
				a.awaitEvent(lifecycle.Restored, 1)
				a.assertServes("v1")
			} else {
				a.awaitPhase(lifecycle.PhaseDown)
				a.assertDown(2)
			}
		})
	}
}

// pinDatabaseFiles links to the files that SQLite removes as it closes, so that a node frees no space by leaving.
func (n *node) pinDatabaseFiles() {
	n.t.Helper()
	files, err := filepath.Glob(n.private("*.db-*"))
	check.OK(n.t, err)
	for _, file := range files {
		check.OK(n.t, os.Link(file, filepath.Join(n.State(), "pinned-"+filepath.Base(file))))
	}
}
