package supervisor

import (
	"context"
	"net"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/proxy"
	"github.com/torpor-host/torpor/internal/runner"
)

// launch does the slow work for one server, on its own goroutine, from the
// spawn to the proof that it is gone.
type launch struct {
	*process
	upstream *proxy.Upstream
	probes   chan lifecycle.Probe
	prover   prover
}

func (i *instance) newLaunch(core lifecycle.Launch, r catalog.Resolved) *launch {
	label := runner.Label{ID: core.ID, Role: lifecycle.RoleServer, Version: core.Version, Why: core.Why, StartedAt: core.StartedAt}
	l := &launch{process: i.newProcess(label, r), probes: make(chan lifecycle.Probe, 1)}
	l.output = i.sup.outputOf(l.label)
	l.upstream = proxy.NewUpstream(proxy.Config{
		Dial:        func(ctx context.Context) (net.Conn, error) { return l.running.Dial(ctx) },
		Protocol:    l.manifest().Protocol,
		MaxWait:     l.manifest().Wake.MaxWait.Std(),
		Unreachable: func() { i.send(lifecycle.Unreachable{Launch: core.ID}) },
	})
	return l
}

func (l *launch) spawnAndRun() {
	cfg := l.instance.sup.cfg
	spec, err := cfg.Workspace.Server(l.wanted, l.resolved)
	var running runner.Launch = noServer{label: l.label}
	if err == nil && !spec.Command.IsZero() {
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
	if m := l.manifest(); m.Listen == manifest.ListenNone && m.Ready.Check == manifest.CheckRunning {
		// It is ready by having started, even if it has already finished.
		l.instance.send(lifecycle.Ready{Launch: (<-l.probes).Launch})
	}
	l.run()
}

// run watches a launch until the core says to stop it, and then does so.
func (l *launch) run() {
	l.helpers.Go(l.probeWhenAsked)
	if l.oversee(l.watch) {
		l.instance.send(lifecycle.Gone{Launch: l.label.ID})
	}
}

func (l *launch) watch() {
	select {
	case <-l.running.Exited():
		l.reportExit(l.running.Exit())
		<-l.wanted.Done()
	case <-l.wanted.Done():
	}
	l.upstream.Close()
}

func (l *launch) reportExit(exit runner.Exit) {
	switch {
	case !exit.OK():
		l.fail("the process "+exit.String(), false)
	case l.manifest().Listen == manifest.ListenNone:
		l.instance.send(lifecycle.Finished{Launch: l.label.ID})
	default:
		l.fail("the process exited with status 0; a server must stay in the foreground", false)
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
