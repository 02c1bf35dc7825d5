package sim

import (
	"context"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

var errSpawn = errors.New("it could not be spawned")

// launch implements [supervisor.Server] and [supervisor.Auxiliary]. It reports what a real
// launch would, in the same order, but each report takes a step and may be late.
type launch struct {
	*launcher
	supervisor.LaunchSpec
	title    string
	upstream *proxy.Upstream
	process  *process // process is nil until the launch executes, and always nil for a placeholder server.
	adopted  bool

	permitted     bool
	prepared      bool // prepared means that the launch has been spawned, or never will be.
	probe, probes int  // probe is the number of the probe under way, or zero. probes is the number of the last.
	failed        bool // failed means that a failure has been reported.
	stopped       bool // stopped means that Stop has been called.
	ended, frozen bool
	spells        int  // spells counts the calls to SetRest.
	drained       bool // drained means that the app admits no work, because AwaitRuns was called.
	drains        int  // drains counts those calls.
	working       bool // working is the result of the last measurement.

	work []*work // the requests and ticks in flight
	use  use

	done   chan struct{} // closed once an auxiliary launch's ending is set
	ending supervisor.Ending
}

func (l *launch) isServer() bool { return l.Label.Role == lifecycle.RoleServer }

// standsIn reports whether the launch replaces an earlier node process's placeholder server.
func (l *launch) standsIn() bool { return l.isServer() && l.FirstProbe == nil && !l.adopted }

func (l *launch) release() *release { return l.releases[l.Label.Version.Release] }

func (l *launch) hasBadSecrets() bool {
	shared, _ := l.kit.keys.Unseal(l.Resolved.AppSecrets.Live)
	own, _ := l.kit.keys.Unseal(l.Resolved.OwnSecrets.Live)
	return shared[badSecret] != "" || own[badSecret] != ""
}

// awaitRecorded ends the slow part of the preparation.
func (l *launch) awaitRecorded() {
	if l.Recorded == nil || l.stopped {
		l.askPermit()
		return
	}
	l.Report(lifecycle.Prepared{ID: l.Label.ID})
	var look func()
	look = func() {
		select {
		case <-l.Recorded:
		default:
			if !l.stopped {
				l.after(time.Millisecond+l.upTo(50*time.Millisecond), look)
				return
			}
		}
		l.askPermit()
	}
	l.tell(fromNode, look)
}

// askPermit ends the preparation by calling Permit.
func (l *launch) askPermit() {
	if l.stopped || !l.standsIn() && l.mishap() {
		l.neverRan(errSpawn)
		return
	}
	err := l.Permit()
	l.tell(fromNode, func() {
		if err != nil {
			l.reached["refused exec"]++
			l.after(l.moment(), func() { l.neverRan(err) })
			return
		}
		l.logf("%s: is permitted", l.title)
		l.permitted = true
		if !l.standsIn() {
			l.oracle.permitted(l)
		}
		l.after(l.upTo(time.Millisecond), l.execute)
	})
}

func (l *launch) execute() {
	if !l.standsIn() && l.mishap() {
		l.reached["uncertain start"]++
		l.neverRan(errSpawn)
		return
	}
	l.prepared = true
	if !l.isServer() || l.shape != serverless {
		l.process = l.spawn(l)
	}
	if l.stopped {
		l.halt()
	} else if l.FirstProbe != nil {
		l.beginProbe()
	}
}

func (l *launch) neverRan(err error) {
	l.logf("%s: never ran: %v", l.title, err)
	l.prepared = true
	switch {
	case !l.isServer():
		l.ending = supervisor.Ending{Err: err, Interrupted: l.stopped}
		l.endAux(err.Error())
	case l.stopped:
		l.halt()
	default:
		l.fail(err.Error(), false)
	}
}

func (l *launch) Probe(lifecycle.Probe) { l.tell(fromNode, l.beginProbe) }

func (l *launch) beginProbe() {
	l.probes++
	probe := l.probes
	l.probe = probe
	l.after(readyTimeout, func() {
		if l.probe == probe {
			l.probe = 0
			l.fail("it was not ready in time", true)
		}
	})
	l.answerProbe()
}

// answerProbe passes the probe under way, if it can. The process may have died
// by the time the node hears of that.
func (l *launch) answerProbe() {
	if l.probe == 0 || l.shape == web && (l.process == nil || !l.process.listening) {
		return
	}
	l.probe = 0
	l.after(l.moment(), func() {
		l.logf("%s: is ready", l.title)
		l.oracle.gotReady(l)
		l.Report(lifecycle.Ready{Launch: l.Label.ID})
	})
}

func (l *launch) fail(detail string, timedOut bool) {
	if l.stopped {
		return
	}
	l.logf("%s: has failed: %s", l.title, detail)
	l.failed = true
	l.oracle.failed(l)
	l.Report(lifecycle.Failed{Launch: l.Label.ID, Detail: detail, TimedOut: timedOut})
}

// noticeExit reports the end of the process.
func (l *launch) noticeExit() {
	for _, w := range l.work {
		l.after(l.moment(), func() { w.finish(false) })
	}
	exit := l.process.exit
	if l.adopted && (l.isServer() || l.Label.Role == lifecycle.RoleWorker) {
		exit = runner.Exit{} // Only a parent learns the status.
	}
	l.ending = supervisor.Ending{Exit: exit, Interrupted: l.process.signalled}
	l.after(l.moment(), func() {
		switch {
		case !l.isServer() || l.stopped:
			l.clearAway()
		case exit.OK():
			l.oracle.succeeded(l)
			l.Report(lifecycle.Finished{Launch: l.Label.ID})
		default:
			l.fail("the process "+exit.String(), false)
		}
	})
}

func (l *launch) Stop() {
	l.tell(fromNode, func() {
		if l.stopped {
			return
		}
		l.logf("%s: is told to stop", l.title)
		l.oracle.toldToStop(l)
		l.stopped = true
		if l.prepared || l.adopted {
			l.halt()
		}
	})
}

func (l *launch) halt() {
	l.after(l.moment(), func() {
		if p := l.process; p != nil && !p.exited {
			p.signal()
		} else if p != nil || l.isServer() {
			l.clearAway()
		}
	})
}

// clearAway removes what is left of a launch, and only then reports its end.
func (l *launch) clearAway() {
	if l.ended {
		return
	}
	l.ended = true
	if l.process != nil {
		l.process.remove()
	}
	l.after(l.moment(), func() {
		l.logf("%s: is gone", l.title)
		switch {
		case l.isServer():
			l.drop(l)
			l.Report(lifecycle.Gone{Launch: l.Label.ID})
		case l.ending.Exit.OK():
			l.endAux("")
		default:
			l.endAux("the process " + l.ending.Exit.String())
		}
	})
}

func (l *launch) endAux(failure string) {
	if failure == "" {
		l.oracle.succeeded(l)
	} else if !l.stopped {
		l.oracle.failed(l)
	}
	l.drop(l)
	l.after(l.moment(), func() { close(l.done) })
	l.Report(lifecycle.AuxEnded{ID: l.Label.ID, Failure: failure})
}

func (l *launch) Wait(context.Context) supervisor.Ending {
	select {
	case <-l.done:
		return l.ending
	case <-l.alive.Done():
		return supervisor.Ending{Interrupted: true}
	}
}

func (l *launch) Prove(attempt uint64) {
	l.tell(fromNode, func() {
		proved := lifecycle.Proved{Attempt: attempt}
		if l.oneIn(4) && !l.calm {
			proved.Objection = lifecycle.Objection{Code: lifecycle.AwakeIdleCommand, Detail: "it is busy"}
		}
		l.after(l.upTo(time.Second), func() {
			if !l.ended { // A real launch waits for its helpers before it reports its end.
				l.Report(proved)
			}
		})
	})
}

func (l *launch) AwaitRuns() {
	l.tell(fromNode, func() {
		l.logf("%s: is asked about its runs", l.title)
		l.reached["wait for runs"]++
		l.drains++
		l.drained = true
		drain := l.drains
		l.after(l.upTo(time.Second, time.Minute), func() {
			if !l.ended && l.drained && l.drains == drain {
				l.Report(lifecycle.RunsEnded{Launch: l.Label.ID})
			}
		})
	})
}

func (l *launch) Measure(e lifecycle.Measure) {
	l.tell(fromNode, func() {
		measured := lifecycle.Measured{Launch: l.Label.ID}
		if l.oneIn(8) && !l.calm && l.Label.Why.Cause != lifecycle.ByTimer {
			l.reached["work found"]++
			measured.Work = "it computes"
		}
		l.after(e.Span, func() {
			l.working = measured.Work != ""
			l.Report(measured)
		})
	})
}

func (l *launch) CancelProof() {
	l.tell(fromNode, func() {
		l.drained = false
		l.after(l.moment(), func() { l.Report(lifecycle.ProofCancelled{Launch: l.Label.ID}) })
	})
}

func (l *launch) Upstream() *proxy.Upstream { return l.upstream }

func (*launch) FlushOutput() {}
