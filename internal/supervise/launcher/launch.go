package launcher

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/needs"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// launch is what the launches of all roles have in common. It implements [supervisor.Launch].
//
// Its goroutine spawns it (spawn.go), lets its role run, and stops it (stop.go).
type launch struct {
	supervisor.LaunchSpec
	launcher *Launcher
	cfg      *Config
	output   *output
	freezer  freezer
	helpers  sync.WaitGroup // No helper goroutine starts once the launch is to stop.
	done     chan struct{}  // closed when the launch's own goroutine ends

	// stop cancels both contexts. Detach cancels only wanted, so that a spawn in progress can finish.
	wanted     context.Context
	notStopped context.Context
	stop       func()

	// The launch's goroutine sets the fields below. Others may read running once spawned is closed.
	spawned   chan struct{}
	running   runner.Launch
	dir       string           // the working directory; empty for an adopted launch
	lease     *needs.Lease     // nil if the launch has no dependencies
	unuseData func()           // ends the launch's use of the data; nil until that use begins
	barrier   barrier          // nil if nothing that the launch sends has to wait for the bucket
	untrack   func()           // takes the launch off the meter; may be called twice
	limits    *manifest.Limits // the limits that the launch was last given; nil if they are unknown

	lenders  []catalog.Resolved // the instances in whose data directories a service has mounts
	wasReady atomic.Bool        // wasReady means that a server has passed its readiness check.

	// infraError means that the launch never ran because its files or its data could not be fetched.
	infraError bool
}

// role is the part of a launch that differs between a [server] and an [auxiliary] launch.
type role interface {
	// spawn starts the process or the container, given the spec of the instance's server.
	spawn(runner.Spec) (runner.Launch, error)
	// run supervises a launch that has spawned, until it is gone or has been handed over.
	run()
	// neverRan reports a launch that could not be spawned.
	neverRan(error)
}

func (l *Launcher) newLaunch(spec supervisor.LaunchSpec) *launch {
	p := &launch{LaunchSpec: spec, launcher: l, cfg: &l.cfg, output: l.outputOf(spec.Label), spawned: make(chan struct{}), done: make(chan struct{})}
	p.freezer.launch = p
	wanted, cancelWanted := context.WithCancel(l.attached)
	notStopped, cancelNotStopped := context.WithCancel(context.Background())
	p.wanted, p.notStopped = wanted, notStopped
	p.stop = func() {
		cancelWanted()
		cancelNotStopped()
	}
	return p
}

// spawnAndRun is the goroutine of a new launch.
func (p *launch) spawnAndRun(r role) {
	defer close(p.done)
	defer p.stop()
	defer p.dropNeeds()
	unpinRelease := p.cfg.ReleaseCache.Pin(p.Resolved.Release)
	defer unpinRelease()

	running, err := p.prepareAndSpawn(r)
	if err != nil {
		p.cfg.ReleaseCache.MarkForRecheck(p.Resolved.Release)
		p.dropNeeds()
		if p.unuseData != nil {
			p.unuseData()
		}
		p.infraError = supervisor.IsInfraError(err)
		r.neverRan(err)
		return
	}
	p.attach(running)
	p.trackAndRun(r)
}

// adopt starts the goroutine of a launch that an earlier node process spawned.
func (p *launch) adopt(running runner.Launch, r role) {
	p.attach(running)
	// Reopen the dependencies before returning, because the node closes the inherited listeners that nothing has claimed.
	lease, reopenErr := p.reopenNeeds(running)
	p.lease = lease
	p.freezer.adopt()
	p.unuseData = p.cfg.Data.Adopt(p.Resolved)
	lendersErr := p.adoptLenders()
	p.setBarrier()
	unpinRelease := p.cfg.ReleaseCache.Pin(p.Resolved.Release)
	p.launcher.work.Go(func() {
		defer close(p.done)
		defer unpinRelease()
		defer p.stop()
		defer p.dropNeeds()
		err := errors.Join(reopenErr, lendersErr, p.cfg.Needs.Join(p.wanted, p.Resolved), p.cfg.Needs.Resume(p.wanted, p.Resolved, lease))
		if err != nil && p.wanted.Err() == nil {
			p.cfg.Log.Warn("a launch may be cut off from its dependencies; restart it", "instance", p.Label.Instance, "error", err)
		}
		p.trackAndRun(r)
	})
}

func (p *launch) attach(running runner.Launch) {
	p.running = running
	close(p.spawned)
}

// trackAndRun runs the launch's role. Meanwhile the meter, the budget and [Launcher.Pause] know of the launch.
func (p *launch) trackAndRun(r role) {
	p.untrack = func() {}
	if p.cfg.Meter != nil {
		p.untrack = p.cfg.Meter.Track(p.Label, p)
	}
	defer p.untrack()
	unregister := p.launcher.register(p)
	defer unregister()
	if p.cfg.Budget != nil {
		p.cfg.Budget.Notify()
	}
	r.run()
}

func (p *launch) isServer() bool { return p.Label.Role == lifecycle.RoleServer }

// isFirstRun reports whether this node process has started the launch as the server of a first run.
func (p *launch) isFirstRun() bool { return p.FirstProbe != nil && p.FirstProbe.FirstRun }

func (p *launch) hasSpawned() bool {
	select {
	case <-p.spawned:
		return true
	default:
		return false
	}
}

func (p *launch) Stop() { p.stop() }

// Usage implements [meter.Launch].
func (p *launch) Usage() (runner.Usage, error) {
	used, err := p.running.Usage()
	if total, known := p.totalCPU(); known {
		used.CPU = total
	}
	return used, err
}

func (p *launch) totalCPU() (total time.Duration, known bool) {
	timed, ok := p.running.(runner.Timed)
	if !ok {
		return 0, false
	}
	total, err := timed.TotalCPU()
	return total, err == nil
}

// noteCPU tells the meter of the processor time that the launch has used, if that can still be found.
func (p *launch) noteCPU() {
	total, known := p.totalCPU()
	if gauge, ok := p.running.(runner.Gauge); !known && ok && !p.hasExited() {
		work, err := gauge.Work()
		total, known = work.CPU, err == nil
	}
	if known && p.cfg.Meter != nil {
		p.cfg.Meter.NoteCPU(p.Label, total)
	}
}

func (p *launch) hasExited() bool {
	select {
	case <-p.running.Exited():
		return true
	default:
		return false
	}
}

// Napping implements [meter.Launch].
func (p *launch) Napping() bool { return p.freezer.isNapping() }

func (p *launch) SetRest(rest lifecycle.Rest) { p.freezer.setRest(rest) }

// remeasure brings the meter up to date after a sudden change in the launch's memory.
func (p *launch) remeasure() {
	if p.cfg.Meter != nil {
		p.cfg.Meter.Remeasure(p.Label)
	}
}

func (p *launch) FlushOutput() {
	if p.hasSpawned() {
		// The launch may have been removed. Any lasting error is reported by the final copy, in discard.
		_ = p.running.CopyOutput(p.output.fromApp)
	}
}

// diagnose adds advice to a failure if the launch's last output shows a write to its read-only release.
func (p *launch) diagnose(failure string) string {
	r := p.Resolved
	if r.Release.Sealed == "" || r.Release.Image != "" {
		return failure // An app that runs in place, or in a container, has no read-only release.
	}
	if advice := explainRefusedWrite(p.output.lastLines(), p.dir, p.cfg.Workspace.ReleaseDir(r.Name.App(), r.Release.ID)); advice != "" {
		return failure + "; " + advice
	}
	return failure
}
