package pushes

import (
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestBranchLeadsToItsTarget(t *testing.T) {
	for branch, want := range map[string]name.Instance{
		"main": "blog", "master": "blog", "Main": "blog/main", "fix/main": "blog/fix-main", "pr-42": "blog/pr-42", "_feature/Log_In!": "blog/feature-log-in",
	} {
		check.Equal(t, "target of "+branch, targetOf("blog", branch), want)
	}
}

func TestBranchesThatLoseTheirLettersStillGetPreviewsOfTheirOwn(t *testing.T) {
	long := strings.Repeat("feature/", 30)
	taken := make(map[name.Instance]string)
	for _, branch := range []string{"修正", "機能", "café", "cafè", "_", "__", "\xff", long + "a", long + "b"} {
		target := targetOf("blog", branch)
		if _, err := name.ParseInstance(string(target)); err != nil || target.IsDefault() || len(target.Local()) > maxPreviewName || taken[target] != "" {
			t.Errorf("%q leads to %q, as does %q; error: %v", branch, target, taken[target], err)
		}
		taken[target] = branch
	}
}
