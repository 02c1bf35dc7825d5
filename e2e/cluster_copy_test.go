package e2e

import (
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// racing runs a command on the first node that makes an instance with data. Once the data is in
// place the second node changes the catalog, so the command has to work out its own change again.
//
// The first node's link to etcd is stalled only until etcd has the other change. The other command
// ends much later, as it waits for the first node, and by then a request to etcd might have timed out.
func (c *cluster) racing(instance *app, local string, other []string, command func() error) error {
	c.t.Helper()
	revision := func() int64 {
		r, err := c.Etcd.Revision()
		check.OK(c.t, err)
		return r
	}
	c.nodes[0].links.ToEtcd.Stall()
	done := background(command)
	eventually(c.t, "the data is in place", func() bool { return len(instance.dataDirsOf(local)) == 1 })
	before := revision()
	otherDone := c.nodes[1].begin(other...)
	eventually(c.t, "etcd has the other change", func() bool { return revision() > before })
	c.heal()
	if r := otherDone(); r.Status != 0 {
		c.t.Errorf("the other command ended with status %d:\n%s", r.Status, r.Stderr)
	}
	return done()
}

func (a *app) dataDirsOf(local string) []string {
	dirs, _ := filepath.Glob(filepath.Join(a.node.State(), "apps", a.name, "data", local+".*"))
	return dirs
}

func TestCopiedDataSurvivesAChangeThatComesFirstAndGoesWithOneThatIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	n := c.nodes[0]
	l := n.ledger("blog")
	l.moveTo(n)
	l.store(1)
	copyTo := func(local string) func() error {
		return func() error {
			_, err := n.Run("instance", "add", "blog/"+local, "--from", "blog")
			return err
		}
	}

	check.OK(t, c.racing(l.app, "copy", []string{"token", "create", "first", "--role", "viewer"}, copyTo("copy")))
	ledger{l.instance("copy")}.assertHas("1", "")
	check.Equal(t, "its directories", len(l.dataDirsOf("copy")), 1)

	if err := c.racing(l.app, "taken", []string{"instance", "add", "blog/taken"}, copyTo("taken")); err == nil {
		t.Error("a copy was made under a name that had been taken")
	}
	check.Equal(t, "directories of the copy that was refused", l.dataDirsOf("taken"), nil)
}
