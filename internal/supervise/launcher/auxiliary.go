package launcher

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

func (p *launch) runSide() { p.oversee(p.watchSide, p.reportSide) }

func (p *launch) reportSide() {
	p.ending.Exit = p.running.Exit()
	switch {
	case p.exposure != nil:
		p.endSide(p.exposure.Error())
	case p.ending.Exit.OK():
		p.endSide("")
	default:
		p.endSide(p.diagnose("the process " + p.ending.Exit.String()))
	}
}

// watch returns once the launch has exited or must be stopped, and notes the reason.
func (p *launch) watchSide() {
	var limit <-chan time.Time
	if p.Label.Role == lifecycle.RoleJob {
		limit = time.After(time.Until(p.Label.StartedAt.Add(timers.MaxRun)))
	}
	exposed := make(chan error, 1)
	if p.Label.Role == lifecycle.RoleWorker {
		ctx, cancel := context.WithCancel(p.wanted)
		defer cancel()
		p.helpers.Go(func() { p.watchPrivate(ctx, func(err error) { exposed <- err }) })
	}
	select {
	case <-p.running.Exited():
	case <-p.wanted.Done():
	case p.exposure = <-exposed:
	case <-limit:
		if isGone(p.running) { // A job that ended while no node was running may be slow to report its exit. It has not overrun.
			select {
			case <-p.running.Exited():
			case <-p.wanted.Done():
			}
		}
	}
	select {
	case <-p.running.Exited():
	default:
		p.ending.Interrupted, p.ending.Overran = p.wanted.Err() != nil, p.wanted.Err() == nil && p.exposure == nil
	}
}

func (p *launch) endSide(failure string) {
	if failure != "" && p.wanted.Err() == nil && p.Label.Role != lifecycle.RoleExec {
		p.output.fromNode(string(p.Label.Role) + " " + p.Label.Name + ": " + failure)
	}
	p.Report(lifecycle.AuxEnded{ID: p.Label.ID, Failure: failure, InfraError: p.infraError})
}

func (p *launch) Wait() supervisor.Ending {
	<-p.done
	return p.ending
}
