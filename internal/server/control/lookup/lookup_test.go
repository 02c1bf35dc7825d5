package lookup_test

import (
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestNameThatMeansNothingIsRefusedWithWhatIsMissing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Deploy("blog")
		for command, want := range map[string]string{
			"releases shop":                "no app shop",
			"status blog/acme":             "no instance blog/acme",
			"promote blog v9":              "blog has no release v9",
			"rollback blog --channel beta": "blog has no channel beta",
		} {
			check.Contains(t, n.Exits(1, strings.Fields(command)...), want)
		}
	})
}
