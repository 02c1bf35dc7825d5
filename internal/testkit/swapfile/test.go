package swapfile

import (
	"testing"

	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// ForTest turns the swap file on until the test ends. It skips the test unless this is the full test run.
func ForTest(t *testing.T, size int64) *File {
	t.Helper()
	if !require.All() {
		t.Skip("needs swap, which only a run with TORPOR_TEST_ALL=1 turns on")
	}
	require.Part(t, memory.CheckPaging() == nil, "root, on Linux 5.10 or later")
	f, err := TurnOn(size)
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, f.Close()) })
	return f
}
