package supervisor

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// taskPoll is how often an exec tries again to start while a swap is under way.
const taskPoll = 50 * time.Millisecond

// Exec runs a command with an instance's release, environment and data. It wakes the instance
// first. The command runs even if the wake fails or the instance is stopped, since users need it
// most then. If no release may run, Exec returns [lifecycle.ErrDown].
func (s *Supervisor) Exec(ctx context.Context, r catalog.Resolved, args []string, stdio [3]*os.File, terminal *runner.Terminal) (runner.Exit, error) {
	i := s.pin(r)
	defer i.unpin()
	program := filepath.Base(args[0])
	for {
		pass, _ := i.admit(ctx, r, gate.Want{Cause: string(lifecycle.ByExec), Detail: "exec " + program})
		if pass == nil && ctx.Err() != nil {
			return runner.Exit{}, context.Cause(ctx)
		}
		launchEntry, state := i.beginTask(LaunchSpec{Label: runner.Label{Role: lifecycle.RoleExec, Name: program}, Args: args, Stdio: &stdio, Terminal: terminal})
		if pass != nil {
			pass.Leave()
		}
		switch stopFor := state.Config.StopFor; {
		case launchEntry != nil:
			defer context.AfterFunc(ctx, launchEntry.Stop)()
			end := launchEntry.aux.Wait(ctx)
			if end.NotDurable != nil {
				return end.Exit, fault.Unavailable.Errorf("the command succeeded, but %w", end.NotDurable)
			}
			return end.Exit, end.Err
		case stopFor == lifecycle.ByRemoval || stopFor == lifecycle.ByShutdown:
			return runner.Exit{}, fault.Conflict.Errorf("%s is going away %s", r.Name, lifecycle.Reason{Cause: stopFor})
		case state.Target.Release == 0 && state.IsDown():
			return runner.Exit{}, lifecycle.ErrDown
		}
		if wait.For(ctx, taskPoll) != nil {
			return runner.Exit{}, context.Cause(ctx)
		}
	}
}

// beginTask starts a job or an exec if the lifecycle allows that now. Otherwise it returns a nil task.
func (i *instance) beginTask(asked LaunchSpec) (*launchEntry, lifecycle.State) {
	i.mu.Lock()
	defer i.mu.Unlock()
	asked.Label.ID = i.sup.cfg.NewID()
	i.asked = &asked
	i.step(lifecycle.Task{ID: asked.Label.ID, Role: asked.Label.Role, Name: asked.Label.Name})
	i.asked = nil
	return i.launches[asked.Label.ID], i.state
}
