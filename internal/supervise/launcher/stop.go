package launcher

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// stopRetry is the pause before another attempt to stop or thaw a launch.
const stopRetry = time.Second

// oversee copies the launch's output to the log until watch returns. It then stops the launch,
// removes it, and calls ended. killNote is empty unless the launch had to be killed.
//
// If the node must exit or hands over before the launch is gone, ended is not called, and the
// launch's record stays for the next node process to find.
func (p *launch) oversee(watch func(), ended func(killNote string)) {
	stopTail := make(chan struct{})
	p.helpers.Go(func() { runner.Tail(context.Background(), p.running, stopTail, p.output.fromApp) })
	watched, endWatch := context.WithCancel(p.wanted) // A worker that exits by itself is still wanted.
	p.helpers.Go(func() { p.followLimits(watched) })
	watch()
	endWatch()
	p.helpers.Go(p.noteCPU) // A container's figures vanish with it.
	result := p.stopProcesses()
	close(stopTail)
	p.helpers.Wait()
	if !result.gone {
		return
	}
	p.noteCPU()
	p.launcher.whileAttached(func() {
		p.launcher.discard(p.running, p.output)
		// All of this comes before the report. Whoever hears that the launch is gone may put its
		// dependencies to sleep, or start the instance again, which the budget must count afresh.
		p.unuseData()
		p.dropNeeds()
		p.untrack()
		ended(result.killNote)
	})
}

type stopResult struct {
	gone     bool
	killNote string // see [lifecycle.Gone]
}

// stopProcesses stops the launch. A stop that has begun continues
// after Detach, because a successor could only resume it by sending a second signal.
func (p *launch) stopProcesses() stopResult {
	l := p.launcher
	stopped := make(chan stopResult, 1)
	l.whileAttached(func() {
		l.noteStopping(p.Label.ID, true)
		go func() { // The caller of Detach waits for this goroutine by polling Stopping.
			defer l.noteStopping(p.Label.ID, false)
			p.freezer.wakeDependencies(lifecycle.Running) // The app may need them as it exits.
			p.awaitPredecessor()
			if p.isServer() && p.manifest().IsService() && !p.hasExited() {
				p.cfg.Needs.Leave(l.hurried, p.Resolved)
			}
			stopped <- p.stopUntilGone()
		}()
	})
	select {
	case result := <-stopped:
		return result
	case <-l.attached.Done():
		return stopResult{}
	}
}

// awaitPredecessor gives the old node process of an upgrade time to finish its requests to the launch,
// and any stop that it had begun.
func (p *launch) awaitPredecessor() {
	if before := p.cfg.Predecessor; before != nil {
		m := p.manifest()
		limit := m.Deploy.Drain
		if before.Stopping(p.Label.ID) {
			limit += m.Stop.Grace
		}
		ctx, cancel := context.WithTimeout(p.launcher.hurried, limit.Std())
		defer cancel()
		before.AwaitDone(ctx, p.Label.ID, cmp.Or(p.Label.Set, p.Label.ID))
	}
}

// stopUntilGone repeats the stop until it succeeds. It gives up only if the node must exit.
func (p *launch) stopUntilGone() stopResult {
	hurried, how := p.launcher.hurried, p.manifest().Stop
	for began := time.Now(); ; {
		err := p.running.Stop(hurried, how.Signal, how.Grace.Std())
		if err == nil {
			return stopResult{gone: true, killNote: p.noteKill(time.Since(began))}
		}
		p.cfg.Log.Error("a launch will not stop; its instance waits for it", "instance", p.Label.Instance, "error", err)
		if wait.For(hurried, stopRetry) != nil {
			return stopResult{}
		}
	}
}

// noteKill logs and returns a note if a stop took the whole grace period, and so ended with a kill.
func (p *launch) noteKill(took time.Duration) string {
	how := p.manifest().Stop
	if how.Signal == "KILL" || how.Grace == 0 || took < how.Grace.Std() {
		return ""
	}
	note := fmt.Sprintf("it was killed, as it was still running %s after SIG%s: have it exit on that signal, or change stop.signal or stop.grace",
		human.Duration(how.Grace.Std()), how.Signal)
	p.FlushOutput()
	p.output.fromNode(note)
	return note
}
