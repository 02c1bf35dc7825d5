package data_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestPulledDataCanBePushedToAnotherInstance(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		l := n.Ledger("blog")
		l.Store(1, 2)
		l.Jot("hello")
		acme, dir := fakenode.Ledger{App: l.Add("acme")}, filepath.Join(t.TempDir(), "new", "dir")
		check.Contains(t, n.Exits(1, "data", "pull", "blog/acme", dir), "never run")
		check.Equal(t, "a directory after a failed pull", check.Exists(dir), false)
		n.Run("data", "pull", "blog", dir)
		pulled, err := os.ReadFile(filepath.Join(dir, "numbers"))
		check.OK(t, err)
		check.Equal(t, "the pulled numbers", string(pulled), "1 2")
		check.Contains(t, n.Exits(2, "data", "pull", "blog", dir), "not empty")

		acme.Store(7)
		n.Run("data", "push", "blog/acme", dir)
		acme.Store(3)
		acme.AssertHas("1 2 3", "hello")
		archive := n.Run("data", "pull", "blog/acme", "-", "--snapshot", acme.Snapshots(snapshot.Replaced)[0].ID.String())
		check.Contains(t, n.Try(archive[:len(archive)/2], "data", "push", "blog", "-").Stderr, "bundle")
		l.AssertHas("1 2", "hello")
		check.Equal(t, "exit status", n.Try(archive, "data", "push", "blog", "-").Status, 0)
		l.AssertHas("7", "")
	})
}
