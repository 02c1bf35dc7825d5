package launcher

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/budget"
	"github.com/torpor-host/torpor/internal/supervise/handshake"
	"github.com/torpor-host/torpor/internal/supervise/needs"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// stopRetry is the pause before another attempt to stop or thaw a launch.
const stopRetry = time.Second

// launch is a [supervisor.Launch].
type launch struct {
	supervisor.LaunchSpec
	launcher *Launcher
	cfg      *Config
	output   *output
	helpers  sync.WaitGroup // none begins once it is to stop

	wanted  context.Context // ends when it is to stop, or is left to a successor
	ordered context.Context // ends only when it is to stop
	stop    func()

	spawned   chan struct{} // closed once running is set
	running   runner.Launch
	lease     *needs.Lease // may be nil if it needs nothing
	naps      naps
	frozenFor frozenFor
	letGo     func() // of the data, once it is gone; nil until it has that
	untrack   func() // takes it off the meter; may be repeated
	dir       string // that it starts in; empty if it was adopted
	// infraError says that it never ran, for want of its files or its data.
	infraError bool
	stopNote   string // see [lifecycle.Gone]; set before it is gone

	// A server's.
	upstream *proxy.Upstream
	turn     *budget.Slot // nil unless it has waited for one
	probes   chan lifecycle.Probe
	prover   prover

	done     chan struct{}     // closed when its goroutine ends
	ending   supervisor.Ending // a side launch's, set by then
	exposure error             // why a worker was stopped for listening publicly, if it was
}

func (l *Launcher) newLaunch(spec supervisor.LaunchSpec) *launch {
	p := &launch{LaunchSpec: spec, launcher: l, cfg: &l.cfg, output: l.outputOf(spec.Label), spawned: make(chan struct{}), done: make(chan struct{})}
	wanted, unwant := context.WithCancel(l.attached)
	ordered, unorder := context.WithCancel(context.Background())
	p.wanted = wanted
	p.ordered = ordered
	p.stop = func() { unwant(); unorder() }
	if p.isServer() {
		p.prepareServer()
	}
	return p
}

func (p *launch) manifest() *manifest.Manifest { return p.Resolved.Release.Manifest }

func (p *launch) isServer() bool { return p.Label.Role == lifecycle.RoleServer }

func (p *launch) hasSpawned() bool {
	select {
	case <-p.spawned:
		return true
	default:
		return false
	}
}

func (p *launch) Stop() { p.stop() }

func (p *launch) spawnAndRun() {
	defer close(p.done)
	defer p.stop()
	defer p.releaseNeeds()
	defer p.endTurn()
	defer p.cfg.ReleaseCache.Pin(p.Resolved.Release)()
	if err := p.spawn(); err != nil {
		p.endTurn()
		p.cfg.ReleaseCache.Doubt(p.Resolved.Release)
		p.releaseNeeds()
		if p.letGo != nil {
			p.letGo()
		}
		p.neverRan(err)
		return
	}
	p.run()
}

// adopt runs a launch that an earlier node spawned.
func (p *launch) adopt(running runner.Launch) {
	p.attach(running)
	p.thawAdopted()
	// At once, since a predecessor's listeners are closed if nothing claims them.
	lease, err := p.reopenNeeds(running)
	p.lease, p.letGo = lease, p.cfg.Data.Adopt(p.Resolved)
	letReleaseGo := p.cfg.ReleaseCache.Pin(p.Resolved.Release)
	p.launcher.work.Go(func() {
		defer close(p.done)
		defer letReleaseGo()
		defer p.stop()
		defer p.releaseNeeds()
		if err := errors.Join(err, p.cfg.Needs.Resume(p.wanted, p.Resolved, lease)); err != nil && p.wanted.Err() == nil {
			p.cfg.Log.Warn("a launch may be cut off from what it needs; restart it", "instance", p.Label.Instance, "error", err)
		}
		p.run()
	})
}

func (p *launch) spawn() (err error) {
	if err := p.cfg.ReleaseCache.Fetch(p.wanted, p.Resolved.Release); err != nil {
		return supervisor.InfraError{Err: err}
	}
	if p.cfg.Fence != nil {
		if err := p.cfg.Fence.AwaitLease(p.wanted, p.Resolved); err != nil {
			return err
		}
	}
	snapshotFor := p.SnapshotFor
	if !p.manifest().Deploy.Snapshot {
		snapshotFor = 0
	}
	if p.letGo, err = p.cfg.Data.Use(p.wanted, p.Resolved, snapshotFor); errors.Is(err, datadir.ErrRestore) {
		return supervisor.InfraError{Err: err}
	}
	if err != nil {
		return err
	}
	var spec runner.Spec
	err = p.cfg.Reserve.Retry(func() (err error) {
		spec, err = p.serverSpec(p.wanted)
		return err
	})
	if err != nil {
		return err
	}
	spec.Label = p.Label
	spec.Permit = p.Permit
	p.dir = spec.Dir
	if err := p.acquireNeeds(&spec); err != nil {
		return err
	}
	if err := p.awaitTurn(); err != nil {
		return err
	}
	if err := p.awaitRecorded(); err != nil {
		return err
	}
	var running runner.Launch = noServer{label: p.Label}
	switch {
	case p.isServer() && !p.manifest().HasMain():
		err = p.Permit()
	case p.isServer():
		spec.KeepExit = !p.manifest().Listens() // It may finish, and a successor must not take that for a crash.
		running, err = p.start(spec)
	default:
		if err = p.adjust(&spec); err == nil {
			running, err = p.start(spec)
		}
	}
	if err == nil {
		p.attach(running)
	}
	return err
}

// serverSpec returns how to run the instance's server, less the label. The handshake's variables
// replace any of the same name that the manifest or the secrets set.
func (p *launch) serverSpec(ctx context.Context) (runner.Spec, error) {
	spec, err := p.cfg.Workspace.Server(ctx, p.Resolved)
	if h := p.manifest().Handshake; h != nil && err == nil {
		key := p.cfg.Keys.Handshake().Public().(ed25519.PublicKey)
		var env []string
		for variable, value := range handshake.Env(h, string(p.Resolved.Name), key) {
			env = append(env, variable+"="+value)
		}
		spec.Env = withDefaults(env, spec.Env)
		slices.Sort(spec.Env)
	}
	return spec, err
}

// start draws on the reserve first if the disk is full, since the app too needs room, for its output.
func (p *launch) start(spec runner.Spec) (running runner.Launch, err error) {
	p.cfg.Reserve.Draw()
	_ = p.cfg.Reserve.Retry(func() error {
		if running, err = p.cfg.Runner.Start(p.ordered, spec); errors.Is(err, syscall.ENOSPC) {
			return err
		}
		return nil // Any other failure would only be repeated.
	})
	return running, err
}

// awaitTurn holds back a wake until the node has room for it.
func (p *launch) awaitTurn() (err error) {
	if p.Awaited != nil && p.cfg.Budget != nil && p.manifest().HasMain() {
		p.turn, err = p.cfg.Budget.Await(p.wanted, budget.Start{Instance: p.Label.Instance, Urgent: p.Awaited, Delayed: p.output.fromNode})
	}
	return err
}

// awaitRecorded holds back a launch that may migrate the data until the journal says that it is about to.
func (p *launch) awaitRecorded() error {
	if p.Recorded == nil {
		return nil
	}
	p.Report(lifecycle.Prepared{ID: p.Label.ID})
	select {
	case <-p.Recorded:
		return nil
	case <-p.wanted.Done():
		return context.Cause(p.wanted)
	}
}

func (p *launch) endTurn() {
	if p.turn != nil {
		p.turn.End()
	}
}

// adjust turns the server's spec into a side launch's.
func (p *launch) adjust(spec *runner.Spec) error {
	m, label := p.manifest(), p.Label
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
		spec.Command, spec.Stdio = manifest.Command{Args: p.Args}, p.Stdio
	}
	if spec.Command.IsZero() {
		return fmt.Errorf("%s has no %s %s", label.Version.Release, label.Role, label.Name)
	}
	return nil
}

func (p *launch) attach(running runner.Launch) {
	p.running = running
	close(p.spawned)
}

func (p *launch) run() {
	p.untrack = func() {}
	if p.cfg.Meter != nil {
		p.untrack = p.cfg.Meter.Track(p.Label, p)
	}
	defer p.untrack()
	defer p.launcher.register(p)()
	if p.cfg.Budget != nil {
		p.cfg.Budget.Notify()
	}
	if p.isServer() {
		p.runServer()
	} else {
		p.runSide()
	}
}

// Usage implements [meter.Launch].
func (p *launch) Usage() (runner.Usage, error) { return p.running.Usage() }

func (p *launch) neverRan(err error) {
	p.infraError = supervisor.IsInfraError(err)
	if !p.isServer() {
		p.ending.Err, p.ending.Interrupted = err, p.wanted.Err() != nil
		p.endSide(err.Error())
		return
	}
	p.fail(err.Error(), false)
	<-p.wanted.Done()
	p.Report(lifecycle.Gone{Launch: p.Label.ID})
}

func (p *launch) FlushOutput() {
	if p.hasSpawned() {
		// The last copy reports a lasting error, and the launch may have been removed.
		_ = p.running.CopyOutput(p.output.fromApp)
	}
}

// diagnose adds to a failure what the launch's last words say of a refused write.
func (p *launch) diagnose(failure string) string {
	r := p.Resolved
	if r.Release.Sealed == "" || r.Release.Image != "" {
		return failure // It runs in place, or has files of its own.
	}
	if advice := explainRefusedWrite(p.output.lastLines(), p.dir, p.cfg.Workspace.ReleaseDir(r.Name.App(), r.Release.ID)); advice != "" {
		return failure + "; " + advice
	}
	return failure
}

// oversee copies the launch's output until watch returns, and then stops the
// launch, removes it and calls ended. If the node must exit or hands over before
// the launch is gone, its record stays, for the next node.
func (p *launch) oversee(watch, ended func()) {
	gone := make(chan struct{})
	p.helpers.Go(func() { runner.Tail(context.Background(), p.running, gone, p.output.fromApp) })
	watch()
	stopped := p.stopProcesses()
	close(gone)
	p.helpers.Wait()
	if stopped {
		p.launcher.whileAttached(func() {
			p.launcher.discard(p.running, p.output)
			p.letGo()
			p.releaseNeeds() // Whoever hears that it has gone may put those to sleep.
			p.untrack()      // Or the budget would take the instance's next start for one that is counted already.
			ended()
		})
	}
}

// noteKill tells the user if a stop has taken the whole grace period, and so has ended with a kill.
func (p *launch) noteKill(took time.Duration) {
	how := p.manifest().Stop
	if how.Signal == "KILL" || how.Grace == 0 || took < how.Grace.Std() {
		return
	}
	p.stopNote = fmt.Sprintf("it was killed, as it was still running %s after SIG%s: have it exit on that signal, or change stop.signal or stop.grace",
		human.Duration(how.Grace.Std()), how.Signal)
	p.FlushOutput()
	p.output.fromNode(p.stopNote)
}

// stopUntilGone gives up only if the node must exit.
func (p *launch) stopUntilGone() bool {
	hurried, how := p.launcher.hurried, p.manifest().Stop
	for began := time.Now(); ; {
		err := p.running.Stop(hurried, how.Signal, how.Grace.Std())
		if err == nil {
			p.noteKill(time.Since(began))
			return true
		}
		p.cfg.Log.Error("a launch will not stop; its instance waits for it", "instance", p.Label.Instance, "error", err)
		if wait.For(hurried, stopRetry) != nil {
			return false
		}
	}
}
