package datadir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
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

	check.Equal(t, "the staged note", n.staged(blog, Moment{Snapshot: taken.ID}), "before")
}

// A pull takes its snapshot and then stages it, and holds no lock between the two steps.
func TestExportIsStagedWhateverHappensAfterItWasTaken(t *testing.T) {
	for name, happen := range map[string]func(*node, catalog.Resolved){
		"another pull": func(n *node, blog catalog.Resolved) {
			_, err := n.Snapshot(n.t.Context(), n.GroupOf(blog), snapshot.Export)
			n.must(err)
		},
		"the snapshots leave the node": func(n *node, blog catalog.Resolved) {
			n.must(n.Send(n.t.Context(), blog))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			blog := n.deploy("blog", replicated)
			n.write(blog, "before")
			taken, err := n.Snapshot(t.Context(), n.GroupOf(blog), snapshot.Export)
			n.must(err)
			n.write(blog, "after")
			happen(n, blog)

			check.Equal(t, "the staged note", n.staged(blog, Moment{Snapshot: taken.ID}), "before")
			check.Equal(t, "the bucket's latest note", n.inBucket(blog), "after")
		})
	}
}
