package launcher

import (
	"context"
	"net"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

func (p *launch) prepareServer() {
	p.probes = make(chan lifecycle.Probe, 1)
	p.upstream = proxy.NewUpstream(proxy.Config{
		Dial: func(ctx context.Context) (net.Conn, error) { return p.dial(ctx, p.running.Dial) },
		DialPort: func(ctx context.Context, port int) (net.Conn, error) {
			return p.dial(ctx, func(ctx context.Context) (net.Conn, error) { return p.running.DialPort(ctx, port) })
		},
		Protocol:    p.manifest().Protocol,
		MaxWait:     p.manifest().Wake.MaxWait.Std(),
		Unreachable: func() { p.Report(lifecycle.Unreachable{Launch: p.Label.ID}) },
	})
}

// dial connects to the server for a visitor, once any nap is over.
func (p *launch) dial(ctx context.Context, dial func(context.Context) (net.Conn, error)) (net.Conn, error) {
	if err := p.checkThawed(ctx); err != nil {
		return nil, err
	}
	return p.guard(dial(ctx))
}

func (p *launch) guard(conn net.Conn, err error) (net.Conn, error) {
	if err != nil || p.cfg.Fence == nil {
		return conn, err
	}
	return p.cfg.Fence.Guard(p.Resolved, conn), nil
}

func (p *launch) Upstream() *proxy.Upstream { return p.upstream }

// run checks the server's readiness, watches the server until the supervisor
// tells it to stop, and then stops it.
func (p *launch) runServer() {
	switch m := p.manifest(); {
	case p.FirstProbe == nil:
	case !m.Listens() && m.Ready.Check == manifest.CheckRunning:
		p.endTurn()
		// Such a server is ready as soon as it has started, even if it has already finished.
		p.Report(lifecycle.Ready{Launch: p.Label.ID})
	default:
		p.Probe(*p.FirstProbe)
	}
	p.helpers.Go(p.probeWhenAsked)
	p.helpers.Go(func() { p.watchPrivate(p.wanted, func(err error) { p.fail(err.Error(), false) }) })
	p.oversee(p.watchServer, func() { p.Report(lifecycle.Gone{Launch: p.Label.ID, Note: p.stopNote}) })
}

func (p *launch) watchServer() {
	select {
	case <-p.running.Exited():
		p.reportExit(p.running.Exit())
		<-p.wanted.Done()
	case <-p.wanted.Done():
	}
	p.endTurn()
	p.upstream.Close()
}

func (p *launch) reportExit(exit runner.Exit) {
	switch {
	case !exit.OK():
		p.fail("the process "+exit.String(), false)
	case !p.manifest().Listens():
		p.Report(lifecycle.Finished{Launch: p.Label.ID})
	default:
		p.fail("the process exited with status 0; a server must stay in the foreground", false)
	}
}

// fail reports a failure to the supervisor. It first logs the failure, after the app's last output.
func (p *launch) fail(detail string, timedOut bool) {
	if p.wanted.Err() != nil {
		return // The launch was told to stop, and that caused the failure.
	}
	p.FlushOutput()
	detail = p.diagnose(detail)
	p.output.fromNode(detail)
	p.Report(lifecycle.Failed{Launch: p.Label.ID, Detail: detail, TimedOut: timedOut, InfraError: p.infraError})
}
