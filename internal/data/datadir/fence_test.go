package datadir

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestChunksAreDeletedOnlyWhileNoOtherNodeCanNeedThem(t *testing.T) {
	for what, c := range map[string]struct {
		leave     func(*node, catalog.Resolved)
		chunks    int
		complaint string
	}{
		"it stays":                    {leave: func(*node, catalog.Resolved) {}, chunks: 1, complaint: "<nil>"},
		"it may have been taken over": {leave: func(n *node, _ catalog.Resolved) { n.fence = errors.New("no lease") }, chunks: 2, complaint: "no lease"},
		"it is moving": {
			leave:  func(n *node, r catalog.Resolved) { n.must(n.Bind(n.t.Context(), r.Instance, 2)) },
			chunks: 2, complaint: snapshot.ErrSuperseded.Error(),
		},
	} {
		t.Run(what, func(t *testing.T) {
			n := newNode(t)
			blog := n.deploy("blog", replicated)
			n.write(blog, "present")
			dir := t.TempDir()
			check.Write(t, dir, "note", "unused")
			unused, err := n.repo(blog).Take(t.Context(), snapshot.CopyRequest{Dir: dir, Kind: snapshot.Manual})
			n.must(err)

			c.leave(n, blog)
			_, err = n.Drop(t.Context(), blog, unused.ID)
			check.Contains(t, fmt.Sprint(err), c.complaint)
			check.Equal(t, "chunks", len(n.filesIn(filepath.Join(n.bucket.String(), n.repo(blog).ChunkPrefix()))), c.chunks)
		})
	}
}
