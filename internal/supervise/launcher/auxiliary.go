package launcher

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// auxiliary is a launch that takes no requests: a worker, a job, a migration or an exec.
// It implements [supervisor.Auxiliary].
type auxiliary struct {
	*launch
	ending   supervisor.Ending // set before done is closed
	exposure error             // why a worker was stopped for listening on a public address, if it was
}

func (a *auxiliary) spawn(spec runner.Spec) (runner.Launch, error) {
	if err := a.awaitRecorded(); err != nil {
		return nil, err
	}
	if err := a.adapt(&spec); err != nil {
		return nil, err
	}
	return a.start(spec)
}

func (a *auxiliary) run() { a.oversee(a.watch, func(string) { a.reportExit() }) }

func (a *auxiliary) neverRan(err error) {
	a.ending.Err = err
	a.ending.Interrupted = a.wanted.Err() != nil
	a.end(err.Error())
}

// adapt turns the spec of the instance's server into the spec of this launch.
func (a *auxiliary) adapt(spec *runner.Spec) error {
	m, label := a.manifest(), a.Label
	spec.Listen = ""
	spec.Port = 0
	spec.Command = manifest.Command{}
	switch label.Role {
	case lifecycle.RoleWorker:
		if at := slices.IndexFunc(m.Workers, func(w manifest.Worker) bool { return w.Name == label.Name }); at >= 0 {
			spec.Command, spec.KeepExit = m.Workers[at].Command, true
		}
	case lifecycle.RoleJob:
		if declared := m.Schedule(label.Name); declared != nil {
			spec.Command, spec.KeepExit = declared.Command, true
		}
		spec.Env = append(spec.Env, "TORPOR_SCHEDULE="+label.Name, "TORPOR_SCHEDULE_AT="+strconv.FormatInt(label.Occurrence, 10))
	case lifecycle.RoleMigration:
		spec.Command, spec.KeepExit = m.Deploy.Migrate, true
	default:
		spec.Command, spec.Stdio = manifest.Command{Args: a.Args}, a.Stdio
		if a.Terminal != nil {
			spec.Terminal = a.Terminal
			spec.Env = runner.MergeEnv(spec.Env, []string{"TERM=" + a.Terminal.Type})
		}
	}
	if spec.Command.IsZero() {
		return fmt.Errorf("%s has no %s %s", label.Version.Release, label.Role, label.Name)
	}
	return nil
}

func (a *auxiliary) reportExit() {
	a.ending.Exit = a.running.Exit()
	switch {
	case a.exposure != nil:
		a.end(a.exposure.Error())
	case a.ending.Exit.OK():
		a.end("")
	default:
		a.end(a.diagnose("the process " + a.ending.Exit.String()))
	}
}

// watch returns once the launch has exited or must be stopped, and notes the reason.
func (a *auxiliary) watch() {
	var limit <-chan time.Time
	if a.Label.Role == lifecycle.RoleJob {
		limit = time.After(time.Until(a.Label.StartedAt.Add(timers.MaxRun)))
	}
	exposed := make(chan error, 1)
	if a.Label.Role == lifecycle.RoleWorker {
		ctx, cancel := context.WithCancel(a.wanted)
		defer cancel()
		a.helpers.Go(func() { a.watchPrivate(ctx, func(err error) { exposed <- err }) })
	}
	select {
	case <-a.running.Exited():
	case <-a.wanted.Done():
	case a.exposure = <-exposed:
	case <-limit:
		if isGone(a.running) { // A job that ended while no node was running may be slow to report its exit. It has not overrun.
			select {
			case <-a.running.Exited():
			case <-a.wanted.Done():
			}
		}
	}
	select {
	case <-a.running.Exited():
	default:
		a.ending.Interrupted = a.wanted.Err() != nil
		a.ending.Overran = !a.ending.Interrupted && a.exposure == nil
	}
}

// title names the launch in the instance's log, as in "worker mailer".
func (a *auxiliary) title() string {
	if a.Label.Role == lifecycle.RoleMigration {
		return "the migration"
	}
	return string(a.Label.Role) + " " + a.Label.Name
}

// end reports that the launch has ended. failure is empty if the launch succeeded.
func (a *auxiliary) end(failure string) {
	if failure != "" && a.wanted.Err() == nil && a.Label.Role != lifecycle.RoleExec {
		a.output.fromNode(a.title() + ": " + failure)
	}
	a.Report(lifecycle.AuxEnded{ID: a.Label.ID, Failure: failure, InfraError: a.infraError})
}

// Wait implements [supervisor.Auxiliary]. A success counts only once its writes are durable.
func (a *auxiliary) Wait(ctx context.Context) supervisor.Ending {
	<-a.done
	ending := a.ending
	if ending.Exit.OK() && !ending.Interrupted {
		ending.NotDurable = a.awaitDurable(ctx)
	}
	return ending
}
