package datadir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/data/snapshot"
)

// An instance may be parked as soon as its failed release has exited, while the undo reads its snapshot.
func TestSnapshotIsStagedFromTheBucketIfTheNodesCopyVanishesMeanwhile(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	n.write(blog, "before")
	group := n.GroupOf(blog)
	taken, err := n.Snapshot(t.Context(), group, snapshot.Manual)
	n.must(err)
	n.must(n.Share(t.Context(), group, taken))
	n.write(blog, "after")
	// This is what a reader sees if the node's repo is deleted just after it has read the head.
	chunks := filepath.Join(n.disk, "snapshots", n.repo(blog).ChunkPrefix())
	n.must(os.Rename(chunks, filepath.Join(n.disk, "deleted")))

	staged, err := n.Stage(t.Context(), blog, Moment{Snapshot: taken.ID})

	n.must(err)
	defer n.Discard(staged)
	note, err := os.ReadFile(filepath.Join(staged.Dir, "note"))
	n.must(err)
	equal(t, "the staged note", string(note), "before")
}
