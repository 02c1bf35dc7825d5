package supervisor

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/proxy"
	"github.com/torpor-host/torpor/internal/runner"
)

// stopRetry is the pause before another attempt at a launch that will not die.
const stopRetry = time.Second

// launch does the slow work for one launch, on its own goroutine, from the
// spawn to the proof that it is gone.
type launch struct {
	instance *instance
	label    runner.Label
	resolved catalog.Resolved // with the release that the launch runs
	upstream *proxy.Upstream
	output   *output
	probes   chan lifecycle.Probe

	wanted context.Context // ends when the core says to stop
	stop   context.CancelFunc

	spawned chan struct{} // closed once running is set
	running runner.Launch
}

func (i *instance) newLaunch(core lifecycle.Launch, r catalog.Resolved) *launch {
	l := &launch{
		instance: i, resolved: r, probes: make(chan lifecycle.Probe, 1), spawned: make(chan struct{}),
		label: runner.Label{
			ID: core.ID, Role: runner.Server, Instance: i.name, InstanceID: i.id,
			Version: core.Version, Why: core.Why, StartedAt: core.StartedAt,
		},
	}
	l.wanted, l.stop = context.WithCancel(context.Background())
	l.output = i.sup.outputOf(l.label)
	l.upstream = proxy.NewUpstream(proxy.Config{
		Dial:        func(ctx context.Context) (net.Conn, error) { return l.running.Dial(ctx) },
		Protocol:    l.manifest().Protocol,
		MaxWait:     l.manifest().Wake.MaxWait.Std(),
		Unreachable: func() { i.send(lifecycle.Unreachable{Launch: core.ID}) },
	})
	return l
}

func (l *launch) manifest() *manifest.Manifest { return l.resolved.Release.Manifest }

func (l *launch) attach(running runner.Launch) {
	l.running = running
	close(l.spawned)
}

func (l *launch) spawnAndRun() {
	cfg := l.instance.sup.cfg
	spec, err := cfg.Workspace.Server(l.wanted, l.resolved)
	var running runner.Launch
	if err == nil {
		spec.Label = l.label
		running, err = cfg.Runner.Start(l.wanted, spec)
	}
	if err != nil {
		l.fail(err.Error(), false)
		<-l.wanted.Done()
		l.instance.send(lifecycle.Gone{Launch: l.label.ID})
		return
	}
	l.attach(running)
	l.run()
}

// run watches a launch until the core says to stop it, and then does so.
func (l *launch) run() {
	var helpers sync.WaitGroup
	gone := make(chan struct{})
	helpers.Go(l.probeWhenAsked)
	helpers.Go(func() { runner.Tail(context.Background(), l.running, gone, l.output.fromApp) })

	select {
	case <-l.running.Exited():
		l.fail(describeExit(l.running.Exit()), false)
		<-l.wanted.Done()
	case <-l.wanted.Done():
	}
	l.upstream.Close()
	stopped := l.stopProcesses()
	close(gone)
	helpers.Wait()
	if !stopped {
		return // Its record stays, for the next node.
	}
	l.instance.sup.discard(l.running, l.output)
	l.instance.send(lifecycle.Gone{Launch: l.label.ID})
}

func describeExit(exit runner.Exit) string {
	if exit.OK() {
		return "the process exited with status 0; a server must stay in the foreground"
	}
	return "the process " + exit.String()
}

// stopProcesses tries until the launch is gone, or the node must exit.
func (l *launch) stopProcesses() bool {
	s, how := l.instance.sup, l.manifest().Stop
	for {
		err := l.running.Stop(s.hurried, how.Signal, how.Grace.Std())
		if err == nil {
			return true
		}
		s.cfg.Log.Error("a launch will not stop; its instance waits for it", "instance", l.label.Instance, "error", err)
		select {
		case <-s.hurried.Done():
			return false
		case <-time.After(stopRetry):
		}
	}
}

// fail reports a failure, after putting it in the log behind the app's last words.
func (l *launch) fail(detail string, timedOut bool) {
	if l.wanted.Err() != nil {
		return // It is the stop that caused it.
	}
	l.flushOutput()
	l.output.fromNode(detail)
	l.instance.send(lifecycle.Failed{Launch: l.label.ID, Detail: detail, TimedOut: timedOut})
}

// flushOutput moves what the app has printed so far to the log.
func (l *launch) flushOutput() {
	select {
	case <-l.spawned:
		// The last copy reports a lasting error, and the launch may have been removed.
		_ = l.running.CopyOutput(l.output.fromApp)
	default:
	}
}
