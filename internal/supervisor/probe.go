package supervisor

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/ready"
	"github.com/torpor-host/torpor/internal/runner"
)

const (
	firstRunSamples = 3
	// recheckTimeout is how long a launch that has closed its listener gets to
	// open it again, before it is replaced.
	recheckTimeout = 10 * time.Second
)

func (l *launch) probeWhenAsked() {
	for {
		select {
		case p := <-l.probes:
			l.probe(p)
		case <-l.wanted.Done():
			return
		}
	}
}

func (l *launch) probe(p lifecycle.Probe) {
	s, m := l.instance.sup, l.manifest()
	probe := ready.Probe{
		Ready: m.Ready, Protocol: m.Protocol,
		Scheme: s.cfg.Site.Scheme(), Host: s.cfg.Site.Authority(l.resolved),
		Run: l.check(m.Ready.Command),
	}
	if m.Listen != manifest.ListenNone {
		probe.Dial = l.running.Dial
	}
	if probe.Samples == 0 && p.FirstRun {
		probe.Samples = firstRunSamples
	}
	timeout, problem := m.Ready.Timeout.Std(), "it was not ready after %s: %v"
	if p.Again {
		timeout, problem = min(timeout, recheckTimeout), "it stopped taking connections for %s: %v"
	}
	ctx, cancel := context.WithTimeout(l.wanted, timeout)
	defer cancel()
	status, err := probe.Await(ctx)
	if err != nil {
		l.fail(fmt.Sprintf(problem, human.Duration(timeout), err), true)
		return
	}
	if status == http.StatusBadRequest {
		s.verdicts.noteWarning(l.resolved, fmt.Sprintf(
			"the readiness check passed with 400 Bad Request: if the app checks host names, allow %s", name.RequestHost(probe.Host)))
	}
	l.instance.send(lifecycle.Ready{Launch: l.label.ID})
}

// check returns a way to run a command once, as a launch beside the server.
func (l *launch) check(command manifest.Command) ready.Run {
	return func(ctx context.Context, emit func(time.Time, []string)) (runner.Exit, error) {
		cfg := l.instance.sup.cfg
		spec, err := cfg.Workspace.Server(ctx, l.resolved)
		if err != nil {
			return runner.Exit{}, err
		}
		spec.Label = runner.Label{ID: name.NewID(), Role: lifecycle.RoleCheck, Instance: l.label.Instance}
		spec.Command, spec.Listen = command, ""
		spec.Env = append(spec.Env, l.running.Address()...)
		return runner.Run(ctx, cfg.Runner, spec, emit)
	}
}
