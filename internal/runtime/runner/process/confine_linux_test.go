package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestLaunchOpensOnlyItsOwnPartOfWhatIsHidden(t *testing.T) {
	require.Part(t, FindLandlock().confines(), "Landlock")
	top := t.TempDir()
	for _, dir := range []string{"state/own", "state/shared", "state/other", "beside"} {
		if err := errors.Join(os.MkdirAll(filepath.Join(top, dir), 0o700), os.WriteFile(filepath.Join(top, dir, "file"), nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.Symlink("state", top+"/link"), os.Symlink("../other", top+"/state/own/link")); err != nil {
		t.Fatal(err)
	}
	s := runnertest.New(t, openerWith(Config{NoCgroups: true, Hidden: []string{top + "/link"}}))
	for script, allowed := range map[string]bool{
		"true >state/own/new >beside/new >$TMPDIR/new >/dev/null >>/dev/stdout <state/shared/file": true,

		"true <state/other/file": false, "true <state/other": false, "true >state/other/new": false, "true >>state/shared/file": false,
		"true <link/other/file": false, "true <state/own/link/file": false,
		fmt.Sprintf("true </proc/%d/environ", os.Getpid()): false,
	} {
		spec := s.Spec(script, "")
		spec.Dir = top
		spec.Reads = []string{top + "/state/shared", top + "/state/missing"}
		spec.Writes = []string{top + "/state/own"}
		exit, err := runner.Run(t.Context(), s.Runner, spec, func(time.Time, []string) {})
		s.Check(err)
		if exit.OK() != allowed {
			t.Errorf("%s %v", script, exit)
		}
	}
}

func TestMainThreadIsNeverThrownAway(t *testing.T) {
	for range 200 {
		runtime.Gosched()
		_ = onThrowawayThread(func() error {
			if unix.Gettid() == unix.Getpid() {
				t.Error("got the main thread")
			}
			return nil
		})
	}
}
