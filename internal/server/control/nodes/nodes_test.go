package nodes_test

import (
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestNodeThatStandsAloneRefusesTheCommandsOfACluster(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		for _, command := range []string{"move blog other", "node drain other", "node drain other --undo", "node rm other", "node token"} {
			check.Contains(t, n.Exits(1, strings.Fields(command)...), "cluster")
		}
		a.AssertHistory("wake")
	})
}

func TestSecretsAndTokensOutlastARotationOfTheKeys(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Run("env", "set", "blog", "KEY=1")
		a, ci := n.Sleeper("blog"), n.Bearer("ci")
		n.Run("keys", "rotate")
		n.Stop()
		n.Start()
		a.AssertSees(map[string]string{"KEY": "1"})
		check.Equal(t, "instances", ci.Instances(), []name.Instance{"blog"})
		check.Lacks(t, n.Output(), "ignored")
	})
}
