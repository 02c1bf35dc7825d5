package launcher

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/probe"
)

// recheckTimeout is how long a server that has closed its listener gets to open
// it again, before the server is replaced.
const recheckTimeout = 10 * time.Second

// failingWarning is how long a first run may fail its readiness check before the user is told why.
const failingWarning = 3 * time.Second

// Probe asks for a readiness check. It never blocks, because the lifecycle asks again only after an answer.
func (p *launch) Probe(ask lifecycle.Probe) { p.probes <- ask }

func (p *launch) probeWhenAsked() {
	for {
		select {
		case ask := <-p.probes:
			p.probe(ask)
		case <-p.wanted.Done():
			return
		}
	}
}

func (p *launch) probe(ask lifecycle.Probe) {
	m := p.manifest()
	probe := probe.Probe{
		Ready: m.Ready, FirstRun: ask.FirstRun, Protocol: m.Protocol,
		Scheme: p.cfg.Site.Scheme(), Host: p.cfg.Site.Authority(p.Resolved),
		Run: p.commandBeside(m.Ready.Command),
	}
	if m.Listens() {
		probe.Dial = p.running.Dial
	}
	if ask.FirstRun {
		probe.Failing = p.warnOnceFailingFor(failingWarning)
	}
	timeout, problem := m.Ready.Timeout.Std(), "it was not ready after %s: %v"
	if ask.Again {
		timeout, problem = min(timeout, recheckTimeout), "it stopped taking connections for %s: %v"
	}
	ctx, cancel := context.WithTimeout(p.wanted, timeout)
	defer cancel()
	_ = p.awaitThawed(ctx) // If time runs out here, the check below reports the timeout.
	status, err := p.awaitReady(ctx, probe)
	defer p.endTurn()
	if wrongPort, ok := errors.AsType[wrongPortError](err); ok {
		p.fail(wrongPort.Error(), false)
		return
	}
	if err != nil {
		p.fail(fmt.Sprintf(problem, human.Duration(timeout), err), true)
		return
	}
	if err := p.checkPrivate(); err != nil {
		p.fail(err.Error(), false)
		return
	}
	if status == http.StatusBadRequest {
		p.Warn(fmt.Sprintf(
			"the readiness check passed with 400 Bad Request: if the app checks host names, allow %s", name.RequestHost(probe.Host)))
	}
	p.Report(lifecycle.Ready{Launch: p.Label.ID})
}

// warnOnceFailingFor returns a function to call with each failed check. Once the checks have
// failed for limit, that function warns the user who is watching the deploy, once.
func (p *launch) warnOnceFailingFor(limit time.Duration) func(error) {
	var since time.Time
	var warned bool
	return func(err error) {
		if since.IsZero() {
			since = time.Now()
		}
		if warned || time.Since(since) < limit {
			return
		}
		warned = true
		warning := fmt.Sprintf("%s is not ready yet, as %v; it gets ready.timeout, %s, unless you deploy a fix or roll back",
			p.Label.Version.Release, err, human.Duration(p.manifest().Ready.Timeout.Std()))
		p.output.fromNode(warning)
		p.Warn(warning + ". `torpor logs " + string(p.Label.Instance) + "` has its output")
	}
}

// wrongPortError means that a server will never be ready, because it listens on another port.
type wrongPortError struct{ error }

// awaitReady is [probe.Probe.Await], except that it gives up early if the server listens on the wrong port.
func (p *launch) awaitReady(ctx context.Context, probe probe.Probe) (status int, err error) {
	if probe.Dial == nil {
		return probe.Await(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p.helpers.Go(func() {
		if err := p.watchWrongPort(ctx, probe); err != nil {
			cancel(wrongPortError{err})
		}
	})
	status, err = probe.Await(ctx)
	if wrongPort, ok := errors.AsType[wrongPortError](context.Cause(ctx)); ok && err != nil {
		return 0, wrongPort
	}
	return status, err
}

// commandBeside returns a function that runs a command once: inside the
// server's container, or else as a launch beside the server.
func (p *launch) commandBeside(command manifest.Command) probe.Run {
	return func(ctx context.Context, emit func(time.Time, []string)) (runner.Exit, error) {
		if inside, ok := p.running.(runner.Enterer); ok {
			return inside.Enter(ctx, command, emit)
		}
		cfg := p.cfg
		spec, err := p.serverSpec(ctx)
		if err != nil {
			return runner.Exit{}, err
		}
		spec.Label = runner.Label{ID: name.NewID(), Role: lifecycle.RoleCheck, Instance: p.Label.Instance}
		spec.Command, spec.Listen = command, ""
		spec.Env = append(spec.Env, p.running.Address()...)
		if p.lease != nil {
			spec.Env = withDefaults(spec.Env, p.lease.Env)
		}
		return runner.Run(ctx, cfg.Runner, spec, emit)
	}
}
