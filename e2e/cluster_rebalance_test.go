package e2e

import (
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestRebalanceEvensOutAGrownClusterAndSparesWhatIsAwake(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	first := c.nodes[0]
	a := first.deploy("blog")
	for _, tenant := range []string{"a", "b", "c", "d"} {
		a.add(tenant)
	}
	pid := a.visit("/").pid()
	c.add()
	c.add()
	c.awaitAllUp()

	check.Equal(t, "moves", strings.Count(c.nodes[1].run("node", "rebalance"), "moved blog/"), 3)
	var counts []int
	for _, m := range first.members().Nodes {
		counts = append(counts, m.Instances)
	}
	check.Equal(t, "counts", counts, []int{2, 2, 1})
	check.Equal(t, "process of the instance that was awake", a.visit("/").pid(), pid)
	check.Lacks(t, first.run("node", "rebalance"), "moved")
}
