//go:build !crashpoints

package crashpoint

import (
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestOrdinaryBuildIgnoresARequestToCrash(t *testing.T) {
	request := check.Write(t, t.TempDir(), "crash", "1 before a spawn")
	t.Setenv("TORPOR_CRASH_FILE", request)
	Reach("before a spawn")
	check.Equal(t, "the request is still there", check.Exists(request), true)
}
