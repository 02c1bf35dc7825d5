package process

import (
	"fmt"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

// memoryPoll is how often a launch with a limit on memory is looked at.
const memoryPoll = 500 * time.Millisecond

// boxFor returns the cgroups that a launch is to have, if any.
func (r *Runner) boxFor(spec runner.Spec) (cgroup.Box, error) {
	limits := cgroup.Limits{Memory: spec.Limits.Memory.Bytes(), CPU: spec.Limits.CPU, PIDs: spec.Limits.PIDs}
	switch {
	case r.cgroups != nil:
		return r.cgroups.Box(spec.Label.ID.String(), limits), nil
	case limits != cgroup.Limits{}:
		return cgroup.Box{}, fmt.Errorf("limits cannot be enforced, as apps run without cgroups (%w): "+
			"remove [limits], or see `torpor doctor`", r.noCgroups)
	}
	return cgroup.Box{}, nil
}

// restoreLimits puts an adopted launch's limits in force again, as they may have
// been lifted to let this node start. One that cannot have them is killed, and
// its next start says why.
func (l *launch) restoreLimits() {
	if tree := l.runner.cgroups; tree != nil && tree.Limit(l.Box) != nil {
		_ = l.kill() // If it survives, its stop reports that.
	}
}

// guardMemory ends the launch if the kernel kills any of its processes for
// memory, until stop is called. Otherwise it could run on with a part missing,
// and nobody be told.
func (l *launch) guardMemory() (stop func()) {
	if l.Limits.Memory == 0 {
		return func() {}
	}
	done := make(chan struct{})
	var guard sync.WaitGroup
	guard.Go(func() {
		for tick := time.Tick(memoryPoll); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			if l.RanOutOfMemory() {
				_ = l.kill() // It is tried again.
			}
		}
	})
	return func() { close(done); guard.Wait() }
}
