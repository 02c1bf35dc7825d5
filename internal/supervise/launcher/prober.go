package launcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/supervise/probe"
)

// recheckTimeout is how long a server that has closed its listener gets to open
// it again, before the server is replaced.
const recheckTimeout = 10 * time.Second

// failingWarning is how long a first run may fail its readiness check before the user is told why.
const failingWarning = 3 * time.Second

// prober checks whether a server is ready for requests: after its spawn, and again whenever it has
// refused a connection.
type prober struct {
	server *server
	asks   chan lifecycle.Probe
}

// run makes each check that is asked for, until the server is to stop.
func (p *prober) run() {
	s := p.server
	for {
		select {
		case ask := <-p.asks:
			p.probe(ask)
		case <-s.wanted.Done():
			return
		}
	}
}

func (p *prober) check() probe.Probe {
	s := p.server
	m := s.manifest()
	check := probe.Probe{
		Ready: m.Ready, Protocol: m.Protocol, Scheme: s.cfg.Site.Scheme(), Host: s.cfg.Site.Authority(s.Resolved),
		Run: s.commandBeside(m.Ready.Command),
	}
	if m.AwaitsListener() {
		check.Dial = tcp.ForChecks(m, s.running.Dial)
	}
	return check
}

// rehearse makes the readiness check once, for what it makes the server do. A command would be another launch, and is not run.
func (p *prober) rehearse(ctx context.Context) {
	if check := p.check(); check.Check != manifest.CheckCommand {
		check.AnswersOn(ctx, check.Dial)
	}
}

// probe waits until the server is ready or has run out of time, and reports which.
func (p *prober) probe(ask lifecycle.Probe) {
	s := p.server
	m := s.manifest()
	check := p.check()
	check.FirstRun = ask.FirstRun
	if ask.FirstRun {
		check.Failing = p.warnOnceFailingFor(failingWarning)
	}
	timeout, problem := m.Ready.Timeout.Std(), "it was not ready after %s: %v"
	if ask.Again {
		timeout, problem = min(timeout, recheckTimeout), "it stopped taking connections for %s: %v"
	}
	ctx, cancel := context.WithTimeout(s.wanted, timeout)
	defer cancel()
	_ = s.freezer.awaitThawed(ctx) // If time runs out here, the check below reports the timeout.
	status, err := p.awaitReady(ctx, check)
	defer s.freeSlot()
	if m.IsService() && s.hasExited() {
		return // The exit decides.
	}
	if wrongPort, ok := errors.AsType[wrongPortError](err); ok {
		s.fail(wrongPort.Error(), false)
		return
	}
	if err != nil {
		s.fail(fmt.Sprintf(problem, human.Duration(timeout), err), true)
		return
	}
	if err := s.checkPrivate(); err != nil {
		s.fail(err.Error(), false)
		return
	}
	p.warnOfClientError(check, status)
	s.reportReady()
}

// warnOnceFailingFor returns a function to call with each failed check. Once the checks have
// failed for limit, that function warns the user who is watching the deploy, once.
func (p *prober) warnOnceFailingFor(limit time.Duration) func(error) {
	s := p.server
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
			s.Label.Version.Release, err, human.Duration(s.manifest().Ready.Timeout.Std()))
		s.output.fromNode(warning)
		s.Warn(warning + ". `torpor logs " + string(s.Label.Instance) + "` has its output")
	}
}

// wrongPortError means that a server will never be ready, because it listens on another port.
type wrongPortError struct{ error }

// awaitReady is [probe.Probe.Await], except that it gives up early if the server listens on the wrong port.
func (p *prober) awaitReady(ctx context.Context, check probe.Probe) (status int, err error) {
	s := p.server
	switch {
	case check.Check == manifest.CheckAuto:
		return 0, p.awaitAnyPort(ctx)
	case check.Check == manifest.CheckExit: // The exit is reported elsewhere.
		<-ctx.Done()
		return 0, errors.New("it had not exited")
	case check.Dial == nil:
		return check.Await(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.helpers.Go(func() {
		if err := p.watchWrongPort(ctx, check); err != nil {
			cancel(wrongPortError{err})
		}
	})
	status, err = check.Await(ctx)
	if wrongPort, ok := errors.AsType[wrongPortError](context.Cause(ctx)); ok && err != nil {
		return 0, wrongPort
	}
	return status, err
}
