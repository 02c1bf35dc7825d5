package deploy_test

import (
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestPreviewKeepsToItsOwnNameAndChannel(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog")
		a.Preview("pr")
		check.Equal(t, "instances", n.Instances(), []name.Instance{"blog/pr"})
		a.Deploy()
		a.Add("acme")
		check.Contains(t, n.Exits(1, "deploy", a.Dir, "--preview", "acme"), "not a preview")
		check.Contains(t, n.Exits(1, "instance", "set", "blog/acme", "--channel", "preview-pr"), "belongs to the preview")
		check.Contains(t, n.Exits(1, "instance", "set", "blog/pr", "--channel", "stable"), "own channel")
		for _, flags := range [][]string{{"--preview", ""}, {"--ttl", "1h"}, {"--preview", "Bad/Name"}, {"--preview", "x", "--channel", "y"}} {
			n.Exits(2, append([]string{"deploy", a.Dir}, flags...)...)
		}
		check.Equal(t, "releases", a.Releases(), []string{"v1", "v2"})
		long, _ := a.Preview(strings.Repeat("a", 63))
		long.AssertServes("v3")
	})
}

func TestSeedFromTheAppsOwnDirectoryNeedsKeptPaths(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog")
		check.Contains(t, n.Exits(2, "deploy", a.Dir, "--seed", a.Dir), "data.keep, and the manifest lists none")
	})
}

func TestPreviewFromAnInstanceHasItsDataAndIsNotMigratedAgain(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		l := n.Ledger("blog", fakenode.Migrating)
		l.Store(1)
		copied := fakenode.Ledger{App: l.Add("test", "--from", "blog", "--ttl", "1h")}
		copied.Store(2)
		copied.AssertHas("1 2", "")
		l.AssertHas("1", "")
		check.Equal(t, "preview", copied.Status().Preview, true)
		check.Contains(t, n.Exits(1, "instance", "add", "blog/test", "--from", "blog"), "exists")
		check.Contains(t, n.Exits(2, "instance", "add", "shop/test", "--from", "blog"), "blog/test")
		l.Deploy("--preview", "test")
		copied.AssertHas("-1 -2", "")
	})
}
