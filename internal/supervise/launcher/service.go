package launcher

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/supervise/probe"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// This file has what differs for a service of a project: how it is found ready, and what its exit means.

const (
	// A service with the check "auto" is taken to open no port once it has been quiet for autoQuiet, or has run for autoLimit.
	// A database that sets itself up may pause for a second or two before it listens.
	autoQuiet = 3 * time.Second
	autoLimit = time.Minute
	autoPoll  = 5 * time.Millisecond

	// A service that nothing awaits is taken for a one-shot if it ends within maxOneShot, and before its first sleep.
	maxOneShot = 10 * time.Minute
	// An exit is early if it comes within earlyExit of the start.
	earlyExit = time.Minute
	// restartPause is the least time from a service's exit to its next start.
	restartPause = 500 * time.Millisecond
	siblingPoll  = 20 * time.Millisecond
)

// IsRunning reports whether an instance has a server that has spawned and has not exited.
func (l *Launcher) IsRunning(instance name.ID) bool {
	return slices.ContainsFunc(l.launchesOf(instance), func(p *launch) bool { return p.isServer() && !p.hasExited() })
}

// awaitAnyPort carries out the check "auto". Nothing says whether such a service is a database or a worker, so the
// check cannot fail. A release that was found to open no port is not waited for again while this process runs.
func (p *prober) awaitAnyPort(ctx context.Context) error {
	s := p.server
	if release, _ := s.launcher.portless.Load(s.Resolved.ID); release == s.Resolved.Release.ID {
		return nil
	}
	began, quietFrom := time.Now(), s.readWork()
	for !p.answersOnAnyPort(ctx) {
		if s.hasExited() {
			<-ctx.Done() // The exit is reported elsewhere.
		}
		if err := wait.For(ctx, autoPoll); err != nil {
			return errors.New("none of its ports was open")
		}
		if time.Since(began) < autoQuiet || time.Since(quietFrom.at) < autoQuiet {
			continue
		}
		if s.workSince(quietFrom) == "" || time.Since(began) > autoLimit {
			s.launcher.portless.Store(s.Resolved.ID, s.Resolved.Release.ID)
			return nil
		}
		quietFrom = s.readWork()
	}
	s.hasAnswered.Store(true)
	return nil
}

func (p *prober) answersOnAnyPort(ctx context.Context) bool {
	s := p.server
	return slices.ContainsFunc(s.manifest().TCP, func(t manifest.TCP) bool {
		check := probe.Probe{Ready: manifest.Ready{Check: t.Check()}, Dial: func(ctx context.Context) (net.Conn, error) { return s.running.DialPort(ctx, t.Port) }}
		return check.Passes(ctx)
	})
}

// reportServiceExit reports a service's exit.
func (s *server) reportServiceExit(exit runner.Exit) {
	m := s.manifest()
	isEarly := time.Since(s.Label.StartedAt) < earlyExit
	isTriedOnce := m.Ready.Check == manifest.CheckExit && m.Restart != manifest.RestartOnFailure && m.Restart != manifest.RestartAlways
	// Whoever stops a container by hand, or restarts the engine, gets status 0 from most servers. That is not the end of their work.
	isServer := s.hasAnswered.Load() || s.wasReady.Load() && (m.Ready.Check == manifest.CheckCommand || m.AwaitsListener())
	switch {
	case exit.OK() && m.MayComplete() && !isServer:
		s.freeSlot()
		s.untrack()
		s.FlushOutput()
		s.Report(lifecycle.Completed{Launch: s.Label.ID, ForGood: m.Ready.Check == manifest.CheckExit, IsBrief: time.Since(s.Label.StartedAt) < maxOneShot})
	case exit.OK() && !m.Serves() && s.wasReady.Load():
		if wait.For(s.wanted, restartPause) == nil {
			s.Report(lifecycle.Finished{Launch: s.Label.ID})
		}
	case isEarly && !isTriedOnce:
		s.freeSlot()
		s.awaitStartingSiblings()
		s.report(lifecycle.Failed{Detail: describeExit(exit), MayRetry: true})
	default:
		s.fail(describeExit(exit), false)
	}
}

// awaitStartingSiblings waits for the project's other services that are starting and serve no HTTP, such as databases.
// An HTTP service may be waiting for this one.
func (s *server) awaitStartingSiblings() {
	ctx, cancel := context.WithTimeout(s.wanted, earlyExit)
	defer cancel()
	isStarting := func(p *launch) bool {
		return p.isServer() && !p.manifest().Serves() && !p.wasReady.Load() && !p.hasExited()
	}
	for pause := restartPause; wait.For(ctx, pause) == nil; pause = siblingPoll {
		if !slices.ContainsFunc(s.launcher.launchesOfServices(s.Resolved), isStarting) {
			return
		}
	}
}
