package releases_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func awaitReleases(t *testing.T, a *fakenode.App, want ...string) {
	t.Helper()
	fakenode.Eventually(t, fmt.Sprint("the releases are ", want), func() bool {
		return slices.Equal(a.Releases(), want) && len(a.ReleaseDirs()) == len(want)
	})
}

func TestPruningKeepsWhatAnyInstanceMayNeed(t *testing.T) {
	fakenode.Config{KeepReleases: 2}.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		sleeper := a.WithInstances("acme")[1]
		sleeper.Order("sleep")
		for range 3 {
			a.Deploy()
		}
		a.TurnOn("fail@v5")
		a.FailsToDeploy()
		for range 3 {
			a.Ship()
		}
		// Pruning keeps the sleeper's good release, the other instance's previous and
		// good releases, the installed release and the newest two.
		awaitReleases(t, a, "v1", "v3", "v4", "v5", "v7", "v8")
		check.Contains(t, n.Exits(1, "promote", "blog", "v2"), "no release v2")

		n.Stop()
		n.Start()
		check.Equal(t, "next release", a.Ship(), "v9")
		awaitReleases(t, a, "v1", "v3", "v4", "v5", "v8", "v9")
		sleeper.AssertServes("v1")
		a.AssertServes("v4")
	})
}
