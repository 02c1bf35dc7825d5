package supervisor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/runner"
)

// taskPoll is how often a task that must wait for a swap asks again.
const taskPoll = 50 * time.Millisecond

// Exec runs a command with an instance's release, environment and data. It
// wakes the instance first, but also runs if that fails or the instance is
// stopped, since that is when it is needed most.
func (s *Supervisor) Exec(ctx context.Context, r catalog.Resolved, args []string, stdio [3]*os.File) (runner.Exit, error) {
	i := s.pin(r)
	defer i.unpin()
	program := filepath.Base(args[0])
	for {
		pass, _ := i.gate.Wait(ctx, gate.Want{Cause: string(lifecycle.ByExec), Detail: "exec " + program})
		task, halt := i.beginTask(runner.Label{Role: lifecycle.RoleExec, Name: program}, func(spec *runner.Spec, _ *manifest.Manifest) {
			spec.Command, spec.Stdio = manifest.Command{Args: args}, &stdio
		})
		if pass != nil {
			pass.Leave()
		}
		switch {
		case task != nil:
			stopWatching := context.AfterFunc(ctx, task.stop)
			<-task.done
			stopWatching()
			return task.exit, task.err
		case halt != "" && halt != lifecycle.ByStop:
			return runner.Exit{}, fault.Conflict.Errorf("%s is going away %s", r.Name, lifecycle.Reason{Cause: halt})
		}
		select {
		case <-ctx.Done():
			return runner.Exit{}, context.Cause(ctx)
		case <-time.After(taskPoll):
		}
	}
}

// beginTask starts a task if the core allows it now. Otherwise it returns nil,
// and why the instance is halted if it is.
func (i *instance) beginTask(label runner.Label, adjust func(*runner.Spec, *manifest.Manifest)) (*side, lifecycle.Cause) {
	i.mu.Lock()
	defer i.mu.Unlock()
	label.ID = name.NewID()
	task := i.newSide(label)
	task.adjust = adjust
	i.step(lifecycle.Task{ID: label.ID, Role: label.Role, Name: label.Name})
	if !slices.ContainsFunc(i.state.Sides, func(s lifecycle.Side) bool { return s.ID == label.ID }) {
		delete(i.sides, label.ID)
		return nil, i.state.Config.Halt
	}
	return task, ""
}
