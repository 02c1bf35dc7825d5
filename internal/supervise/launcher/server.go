package launcher

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/budget"
	"github.com/torpor-host/torpor/internal/supervise/probe"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// server is the launch that takes an instance's requests. It implements [supervisor.Server].
type server struct {
	*launch
	upstream *proxy.Upstream
	slot     *budget.Slot // its place among the node's concurrent starts; nil if it needed none
	prober   prober
	prover   prover

	hasAnswered atomic.Bool // hasAnswered means that a service with the check "auto" has been found to listen.
}

func (l *Launcher) newServer(spec supervisor.LaunchSpec) *server {
	s := &server{launch: l.newLaunch(spec)}
	s.upstream = proxy.NewUpstream(proxy.Config{
		Dial: func(ctx context.Context) (net.Conn, error) { return s.dial(ctx, s.running.Dial) },
		DialPort: func(ctx context.Context, port int) (net.Conn, error) {
			return s.dial(ctx, func(ctx context.Context) (net.Conn, error) { return s.running.DialPort(ctx, port) })
		},
		Guard:       s.guard,
		Protocol:    s.manifest().Protocol,
		Ports:       s.manifest().TCP,
		MaxWait:     s.manifest().Wake.MaxWait.Std(),
		Unreachable: func() { s.Report(lifecycle.Unreachable{Launch: s.Label.ID}) },
	})
	s.freezer.beforeNap = s.upstream.Rest
	s.freezer.rehearse = s.prober.rehearse
	s.prober = prober{server: s, asks: make(chan lifecycle.Probe, 1)}
	s.prover = prover{server: s, handshake: s.newHandshake()}
	return s
}

// Probe never blocks, because the lifecycle asks again only after an answer.
func (s *server) Probe(ask lifecycle.Probe) { s.prober.asks <- ask }

func (s *server) Prove(attempt uint64) { s.prover.prove(attempt) }

func (s *server) AwaitRuns() { s.prover.awaitRuns() }

func (s *server) CancelProof() { s.prover.cancelProof() }

func (s *server) spawn(spec runner.Spec) (_ runner.Launch, err error) {
	defer func() {
		if err != nil {
			s.freeSlot()
		}
	}()
	if err := s.awaitSlot(); err != nil {
		return nil, err
	}
	if err := s.awaitRecorded(); err != nil {
		return nil, err
	}
	if !s.manifest().HasMain() || s.IsCompleted {
		return noServer{label: s.Label}, s.Permit()
	}
	// A server with no listener may finish. Its exit status is kept, so that a successor does not take that for a crash.
	spec.KeepExit = !s.manifest().Listens()
	return s.start(spec)
}

// awaitSlot makes a wake wait until the node has the memory for it, and is not starting too many others.
func (s *server) awaitSlot() (err error) {
	if s.Awaited != nil && s.cfg.Budget != nil && s.manifest().HasMain() && !s.IsCompleted {
		s.slot, err = s.cfg.Budget.Await(s.wanted, budget.Start{Instance: s.Label.Instance, Urgent: s.Awaited, Delayed: s.output.fromNode})
	}
	return err
}

func (s *server) freeSlot() {
	if s.slot != nil {
		s.slot.End()
	}
}

func (s *server) neverRan(err error) {
	s.fail(err.Error(), false)
	<-s.wanted.Done()
	s.Report(lifecycle.Gone{Launch: s.Label.ID})
}

// dial connects to the server for a visitor, once any nap is over.
func (s *server) dial(ctx context.Context, dial func(context.Context) (net.Conn, error)) (net.Conn, error) {
	if err := s.freezer.checkThawed(ctx); err != nil {
		return nil, err
	}
	return dial(ctx)
}

func (s *server) Upstream() *proxy.Upstream { return s.upstream }

// run checks the server's readiness, watches the server until the supervisor
// tells it to stop, and then stops it.
func (s *server) run() {
	switch m := s.manifest(); {
	case s.FirstProbe == nil:
		s.wasReady.Store(true)
		s.hasAnswered.Store(m.Listens() && m.Ready.Check == manifest.CheckAuto) // What an earlier node process found is not known.
	case s.IsCompleted, !m.AwaitsListener() && m.Ready.Check == manifest.CheckRunning, !m.Listens() && m.Ready.Check == manifest.CheckAuto:
		s.freeSlot()
		// Such a server is ready as soon as it has started, even if it has already finished.
		s.reportReady()
	default:
		s.Probe(*s.FirstProbe)
	}
	s.helpers.Go(s.prober.run)
	s.helpers.Go(func() { s.watchPrivate(s.wanted, func(err error) { s.fail(err.Error(), false) }) })
	s.oversee(s.watch, func(killNote string) { s.Report(lifecycle.Gone{Launch: s.Label.ID, Note: killNote}) })
}

// watch returns once the server is to stop. If the server exits before that, watch reports the exit.
func (s *server) watch() {
	select {
	case <-s.running.Exited():
		s.reportExit(s.running.Exit())
		<-s.wanted.Done()
	case <-s.wanted.Done():
	}
	s.freeSlot()
	s.upstream.Close()
}

func (s *server) reportReady() {
	s.wasReady.Store(true)
	s.Report(lifecycle.Ready{Launch: s.Label.ID})
}

func (s *server) reportExit(exit runner.Exit) {
	switch m := s.manifest(); {
	case m.IsService():
		s.reportServiceExit(exit)
	case exit.OK() && !m.Listens():
		s.Report(lifecycle.Finished{Launch: s.Label.ID})
	default:
		s.fail(describeExit(exit), false)
	}
}

// describeExit describes the exit of a server that should have gone on running.
func describeExit(exit runner.Exit) string {
	if exit.OK() {
		return "the process exited with status 0; a server must stay in the foreground"
	}
	return "the process " + exit.String()
}

func (s *server) fail(detail string, timedOut bool) {
	s.report(lifecycle.Failed{Detail: detail, TimedOut: timedOut})
}

// report reports a failure to the supervisor. It first logs the failure, after the app's last output.
func (s *server) report(f lifecycle.Failed) {
	if s.wanted.Err() != nil {
		return // The launch was told to stop, and that caused the failure.
	}
	s.FlushOutput()
	f.Launch = s.Label.ID
	f.Detail = s.diagnose(f.Detail)
	f.InfraError = s.infraError
	s.output.fromNode(f.Detail)
	s.Report(f)
}

// commandBeside returns a function that runs a command once: inside the
// server's container, or else as a launch beside the server.
func (s *server) commandBeside(command manifest.Command) probe.Run {
	return func(ctx context.Context, emit func(time.Time, []string)) (runner.Exit, error) {
		if inside, ok := s.running.(runner.Enterer); ok {
			return inside.Enter(ctx, command, emit)
		}
		spec, err := s.serverSpec(ctx)
		if err != nil {
			return runner.Exit{}, err
		}
		spec.Label = runner.Label{ID: name.NewID(), Role: lifecycle.RoleCheck, Instance: s.Label.Instance}
		spec.Command, spec.Listen = command, ""
		spec.Env = append(spec.Env, s.running.Address()...)
		if s.lease != nil {
			spec.Env = runner.MergeEnv(s.lease.Env, spec.Env)
		}
		return runner.Run(ctx, s.cfg.Runner, spec, emit)
	}
}
