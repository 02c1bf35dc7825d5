package datadir

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

const smallDisk = 4 << 20

func mountSmallDisk(t *testing.T, dir string) string {
	require.Root(t)
	require.Part(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m") == nil, "the right to mount a tmpfs")
	t.Cleanup(func() { check.Equal(t, "unmount", syscall.Unmount(dir, syscall.MNT_DETACH), nil) })
	return dir
}

func TestCopyThatRunsOutOfSpaceLeavesOnlyWhatWasThere(t *testing.T) {
	n := newNode(t)
	snapshots, copies := mountSmallDisk(t, t.TempDir()), mountSmallDisk(t, t.TempDir())
	stores := n.Snapshots.repos
	stores.local, stores.remote = reserving{bucket.Dir(snapshots)}, reserving{bucket.Dir(copies)}
	n.Records.bucket = stores.remote
	blog := n.deploy("blog")
	n.write(blog, "hello")
	first, err := n.Snapshot(t.Context(), Group{Own: blog}, snapshot.Manual)
	n.must(err)
	n.write(blog, "changed")
	_, err = n.Snapshot(t.Context(), Group{Own: blog}, snapshot.Manual)
	n.must(err)
	n.write(blog, "hello") // The snapshot that fails stores the first one's chunk again, and must not delete it.
	before := n.filesIn(snapshots)
	n.must(os.WriteFile(filepath.Join(snapshots, "instances", blog.ID.String(), "chunks", "left by a crash"), nil, 0o600))
	sleep := n.wake(blog)
	n.must(os.WriteFile(filepath.Join(n.dir(blog.Instance), "photo"), []byte("copied ahead"), 0o600))
	n.CopyAhead(t.Context(), blog)
	sleep()
	noise := make([]byte, 2*smallDisk)
	_, _ = rand.Read(noise)
	n.must(os.WriteFile(filepath.Join(n.dir(blog.Instance), "video"), noise, 0o600))

	_, err = n.Snapshot(t.Context(), Group{Own: blog}, snapshot.Manual)
	check.Equal(t, "out of space", errors.Is(err, syscall.ENOSPC), true)
	check.Equal(t, "files of snapshots", n.filesIn(filepath.Join(snapshots, "instances")), before)
	staged, err := n.Stage(t.Context(), blog, Moment{Snapshot: first.ID})
	n.must(err)
	n.Discard(staged)

	check.Equal(t, "out of space in the bucket", errors.Is(n.Send(t.Context(), blog), syscall.ENOSPC), true)
	check.Equal(t, "files in the bucket", n.filesIn(copies), nil)
}

func TestReserveIsKeptThoughTheWriteWouldFit(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(mountSmallDisk(t, t.TempDir()), "not", "yet")
	check.Equal(t, "error for half of the disk", checkRoom(dir, smallDisk/2), nil)
	failsWith(t, checkRoom(dir, smallDisk-4096), "kept for apps")
}

func TestVerifyCountsWhatWasStreamedAgainstTheDisk(t *testing.T) {
	n := newNode(t)
	mountSmallDisk(t, filepath.Join(n.disk, "apps"))
	blog := n.deploy("blog", replicated, `data.sync_every = "10ms"`)
	n.write(blog, "hello")
	defer n.wake(blog)()
	n.must(os.WriteFile(n.fileOf(blog), bytes.Repeat([]byte("x"), smallDisk*5/8), 0o600))
	_, err := n.Verify(t.Context(), blog)
	failsWith(t, err, "kept for apps")
}
