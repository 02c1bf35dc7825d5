package launcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/runner"
	"github.com/torpor-host/torpor/internal/supervisor"
	"github.com/torpor-host/torpor/internal/wait"
)

// A launch is working above either of these levels. Idle servers, a JVM's and PostgreSQL's included, stay well below both.
const (
	workingCPU = 0.05      // of a core
	workingIO  = 256 << 10 // bytes a second
	// cpuTick is the step in which the kernel counts. A single one says nothing.
	cpuTick = 10 * time.Millisecond
)

func (p *launch) Measure(e lifecycle.Measure) { p.launcher.measure(p.wanted, p.Order, e) }
func (s *set) Measure(e lifecycle.Measure)    { s.launcher.measure(s.wanted, s.Order, e) }

// measure reports how hard some of a server's instance's launches work, unless ctx ends first.
func (l *Launcher) measure(ctx context.Context, server supervisor.Order, e lifecycle.Measure) {
	l.work.Go(func() {
		launches := slices.DeleteFunc(l.launchesOf(server.Label.InstanceID), func(p *launch) bool {
			return !slices.Contains(e.Launches, cmp.Or(p.Label.Set, p.Label.ID))
		})
		var readings []workReading
		for _, p := range launches {
			readings = append(readings, p.readWork())
		}
		if wait.For(ctx, e.Span) != nil {
			return
		}
		var found string
		for n, p := range launches {
			found = cmp.Or(found, p.workSince(readings[n]))
		}
		server.Report(lifecycle.Measured{Launch: server.Label.ID, Work: found})
	})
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

// workSince says in a phrase how hard the launch has worked since a reading, or "" if it has been quiet or that is not known.
func (p *launch) workSince(before workReading) string {
	after := p.readWork()
	if before.at.IsZero() || after.at.IsZero() {
		return ""
	}
	found := describeWork(runner.Work{CPU: after.CPU - before.CPU, IO: after.IO - before.IO}, after.at.Sub(before.at), p.manifest().Limits)
	if found == "" {
		return ""
	} else if p.isServer() {
		return "it " + found
	}
	return fmt.Sprintf("its worker %s %s", p.Label.Name, found)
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
		return fmt.Sprintf("has read or written %s a second for the last %s", humanize.IBytes(uint64(rate)), human.Duration(span))
	}
	return ""
}
