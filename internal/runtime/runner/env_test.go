package runner

import (
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestMergedVariableReplacesOnlyItsOwnName(t *testing.T) {
	base := []string{"PORT=1", "PORTS=2", "HOST=a=b", "EMPTIED=3"}

	merged := MergeEnv(base, []string{"PORT=8", "EMPTIED="})

	check.Equal(t, "the result", merged, []string{"PORTS=2", "HOST=a=b", "PORT=8", "EMPTIED="})
	check.Equal(t, "the base afterwards", base, []string{"PORT=1", "PORTS=2", "HOST=a=b", "EMPTIED=3"})
}
