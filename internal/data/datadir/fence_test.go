package datadir

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// withSnapshotInBucket returns an instance that has one chunk of its own, and a snapshot with another.
func (n *node) withSnapshotInBucket() (catalog.Resolved, name.ID) {
	blog := n.deploy("blog", replicated)
	n.write(blog, "present")
	dir := n.t.TempDir()
	check.Write(n.t, dir, "note", "past")
	c, err := n.repo(blog).Take(n.t.Context(), snapshot.CopyRequest{Dir: dir, Kind: snapshot.Manual})
	n.must(err)
	return blog, c.ID
}

func TestChunksAreDeletedOnlyWhileNoOtherNodeCanNeedThem(t *testing.T) {
	for what, c := range map[string]struct {
		leave func(*node, catalog.Resolved)
		kept  bool
	}{
		"it stays":            {leave: func(*node, catalog.Resolved) {}},
		"it is moving":        {kept: true, leave: func(n *node, r catalog.Resolved) { n.must(n.Bind(n.t.Context(), r.Instance, 2)) }},
		"the lease has ended": {kept: true, leave: func(n *node, _ catalog.Resolved) { n.unleased.Store(true) }},
		"the lease ends while the bucket is slow": {kept: true, leave: func(n *node, _ catalog.Resolved) {
			n.bucket.meanwhile = func(ctx context.Context, key string) {
				if snapshot.IsChunk(key) {
					n.unleased.Store(true)
					<-ctx.Done()
				}
			}
		}},
	} {
		t.Run(what, func(t *testing.T) {
			n := newNode(t)
			blog, id := n.withSnapshotInBucket()
			c.leave(n, blog)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := n.Drop(ctx, blog, id)
			n.must(errors.Join(err, ctx.Err()))

			chunks := n.filesIn(filepath.Join(n.bucket.String(), n.repo(blog).ChunkPrefix()))
			check.Equal(t, "the snapshot's chunk is kept", len(chunks) == 2, c.kept)
			check.Equal(t, "a sweep is still due", n.repo(blog).NeedsSweep(), c.kept)
		})
	}
}
