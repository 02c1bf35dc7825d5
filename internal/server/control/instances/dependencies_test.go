package instances_test

import (
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestDependencyGoesOnlyWithOneThatUsedIt(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		db := n.Database("db")
		web := n.Deploy("web", fakenode.NeedsDB)
		admin := n.Deploy("admin", fakenode.NeedsDB)
		shop := n.Deploy("shop")
		web.Add("acme").Visit("/")
		admin.Add("acme").Visit("/")
		data := db.Instance("acme").DataDir()
		assertKept := func(after string) {
			t.Helper()
			check.Equal(t, "it and its data after "+after, []bool{slices.Contains(n.Instances(), "db/acme"), check.Exists(data)}, []bool{true, true})
		}

		n.Run("rm", "web/acme", "--delete-data", "--yes")
		assertKept("the first dependent's removal")
		admin.Configure()
		admin.Deploy()
		n.Kill()
		n.Start()
		shop.Add("acme")
		n.Run("rm", "shop/acme", "--delete-data", "--yes")
		assertKept("a restart with no need for it, and an unrelated instance's removal")
		n.Run("rm", "admin/acme", "--delete-data", "--yes")
		check.Equal(t, "it and its data at last", []bool{slices.Contains(n.Instances(), "db/acme"), check.Exists(data)}, []bool{false, false})
	})
}
