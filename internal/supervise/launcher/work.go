package launcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// A launch counts as working if it is above either of these levels. Idle
// servers, including a JVM and PostgreSQL, stay well below both.
const (
	workingCPU = 0.05      // of a core
	workingIO  = 256 << 10 // bytes a second
	// cpuTick is the unit in which the kernel counts CPU time. A single tick is not evidence of work.
	cpuTick = 10 * time.Millisecond
)

// On a crowded machine, a working launch may get too little of the CPU or the disk to reach those levels. So a
// measurement ends with busySamples samples of whether the launch is busy, and restsNeeded of them must find it
// at rest. One sample is not enough, because it can miss work that is passing from one thread to another.
const (
	samplingTime = 200 * time.Millisecond
	busySamples  = 8
	restsNeeded  = 3
)

func (s *server) Measure(e lifecycle.Measure)     { s.launcher.measure(s.wanted, s.LaunchSpec, e) }
func (s *replicaSet) Measure(e lifecycle.Measure) { s.launcher.measure(s.wanted, s.LaunchSpec, e) }

// measure watches the launches that e names, and reports to the supervisor
// whether they worked. It reports nothing if ctx ends first.
func (l *Launcher) measure(ctx context.Context, spec supervisor.LaunchSpec, e lifecycle.Measure) {
	l.work.Go(func() {
		launches := slices.DeleteFunc(l.launchesOf(spec.Label.InstanceID), func(p *launch) bool {
			return !slices.Contains(e.Launches, cmp.Or(p.Label.Set, p.Label.ID))
		})
		if spec.Resolved.Release.Manifest.IsProject() { // A project sleeps only when all of its services are quiet at once.
			launches = slices.DeleteFunc(l.launchesOfServices(spec.Resolved), func(p *launch) bool { return p.manifest().Sleep.Working != manifest.CountWork })
		}
		found, err := findWork(ctx, launches, e.Span, spec.Label.Instance)
		if err != nil {
			return
		}
		measured := lifecycle.Measured{Launch: spec.Label.ID, Work: found}
		if e.Outgoing && len(launches) > 0 {
			measured.Outgoing = l.findOutgoing(launches)
		}
		spec.Report(measured)
	})
}

// findWork watches launches for a span of time. It returns a phrase that
// describes the work of one of them, or "" if all were quiet. The phrase is for the status of subject.
func findWork(ctx context.Context, launches []*launch, span time.Duration, subject name.Instance) (string, error) {
	var readings []workReading
	for _, p := range launches {
		readings = append(readings, p.readWork())
	}
	if err := wait.For(ctx, max(span-samplingTime, 0)); err != nil {
		return "", err
	}
	rests := make([]int, len(launches))
	for range busySamples {
		if err := wait.For(ctx, samplingTime/busySamples); err != nil {
			return "", err
		}
		for n, p := range launches {
			if rests[n] < restsNeeded && !p.isBusy() {
				rests[n]++
			}
		}
	}
	for n, p := range launches {
		found := p.workSince(readings[n])
		if found == "" && rests[n] < restsNeeded {
			found = "keeps running, or waiting for a core or the disk"
		}
		switch {
		case found == "":
		case p.Label.Instance != subject:
			return fmt.Sprintf("%s %s", p.Label.Instance, found), nil
		case p.isServer():
			return "it " + found, nil
		default:
			return fmt.Sprintf("its worker %s %s", p.Label.Name, found), nil
		}
	}
	return "", nil
}

// isBusy reports whether the launch is using or waiting for a core or the disk at this moment. A launch
// that is paused for a copy of its data counts as busy, since there is no way to tell.
func (p *launch) isBusy() bool {
	gauge, ok := p.running.(runner.Gauge)
	return ok && (gauge.IsBusy() || p.freezer.isPaused())
}

// workReading is a launch's totals at one moment. It is zero if they could not be read.
type workReading struct {
	runner.Work
	at time.Time
}

func (p *launch) readWork() workReading {
	if gauge, ok := p.running.(runner.Gauge); ok {
		if work, err := gauge.Work(); err == nil {
			return workReading{Work: work, at: time.Now()}
		}
	}
	return workReading{}
}

// workSince returns a phrase that describes the launch's work since an earlier reading.
// It returns "" if the launch has been quiet, or if that is not known.
func (p *launch) workSince(before workReading) string {
	after := p.readWork()
	if before.at.IsZero() || after.at.IsZero() {
		return ""
	}
	done := runner.Work{CPU: after.CPU - before.CPU, IO: after.IO - before.IO}
	return describeWork(done, after.at.Sub(before.at), p.manifest().Limits)
}

func describeWork(done runner.Work, span time.Duration, limits manifest.Limits) string {
	level := workingCPU
	if limits.CPU > 0 {
		level = min(level, limits.CPU/2)
	}
	cores, rate := done.CPU.Seconds()/span.Seconds(), float64(done.IO)/span.Seconds()
	switch {
	case cores >= level && done.CPU > cpuTick:
		return fmt.Sprintf("has used %.0f%% of a core for the last %s", 100*cores, human.Duration(span))
	case rate >= workingIO:
		return fmt.Sprintf("has read or written %s a second for the last %s", human.Bytes(int64(rate)), human.Duration(span))
	}
	return ""
}
