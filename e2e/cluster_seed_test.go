package e2e

import (
	"path/filepath"
	"testing"
)

// racing runs a command that makes an instance with data, and has another node change the catalog between
// the data being put in place and the command's own change, which then has to be worked out again.
func (c *cluster) racing(instance *app, local string, other []string, command func() error) error {
	c.t.Helper()
	c.nodes[0].links.ToEtcd.Stall()
	done := background(command)
	eventually(c.t, "the data is in place", func() bool { return len(instance.dataDirsOf(local)) == 1 })
	c.nodes[1].run(other...)
	c.heal()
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

	must(t, c.racing(l.app, "copy", []string{"token", "create", "first", "--role", "viewer"}, copyTo("copy")))
	ledger{l.instance("copy")}.assertHas("1", "")
	equal(t, "its directories", len(l.dataDirsOf("copy")), 1)

	if err := c.racing(l.app, "taken", []string{"instance", "add", "blog/taken"}, copyTo("taken")); err == nil {
		t.Error("a copy was made under a name that had been taken")
	}
	equal(t, "directories of the copy that was refused", l.dataDirsOf("taken"), nil)
}
