package buckettest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// LeaveDraft leaves the file that a writer does if it is killed at the given time, and returns its path.
func LeaveDraft(t *testing.T, d bucket.Dir, prefix string, killed time.Time) string {
	t.Helper()
	dir := filepath.Join(d.String(), prefix)
	check.OK(t, os.MkdirAll(dir, 0o700))
	draft, err := os.CreateTemp(dir, ".draft-")
	check.OK(t, err)
	check.OK(t, draft.Close())
	check.OK(t, os.Chtimes(draft.Name(), killed, killed))
	return draft.Name()
}
