package statedir

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLockIsAwaitedOnlyForAMoment(t *testing.T) {
	dir := Dir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		dying, err := lock(dir)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := lock(dir); err == nil || !strings.Contains(err.Error(), "already running") {
			t.Errorf("beside a node that runs: %v", err)
		}
		time.AfterFunc(lockTimeout/2, func() { _ = dying.Close() })
		next, err := lock(dir)
		if err != nil {
			t.Fatalf("after a node that is slow to end: %v", err)
		}
		if err := next.Close(); err != nil {
			t.Error(err)
		}
	})
}
