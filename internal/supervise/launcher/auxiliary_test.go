package launcher

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// slowToTell is a launch whose exit is known only some time after it has gone, as a container's is.
type slowToTell struct {
	runner.Launch
	gone   bool
	exited chan struct{}
}

func (s slowToTell) Gone() (bool, error)     { return s.gone, nil }
func (s slowToTell) Exited() <-chan struct{} { return s.exited }

func TestAdoptedJobHasOverrunOnlyIfItStillRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, gone := range []bool{false, true} {
			running := slowToTell{gone: gone, exited: make(chan struct{})}
			time.AfterFunc(time.Second, func() { close(running.exited) })
			p := &auxiliary{launch: &launch{wanted: t.Context(), running: running}}
			p.Label.Role, p.Label.StartedAt = lifecycle.RoleJob, time.Now().Add(-2*timers.MaxRun)
			p.watch()
			if p.ending.Overran == gone {
				t.Errorf("gone: %v, overran: %v", gone, p.ending.Overran)
			}
		}
	})
}
