package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	wakeWarmUps = 10
	// quiet lets the work of ending a server die down before the next sample.
	quiet = 40 * time.Millisecond

	activatorBinary = "systemd-socket-activate"
)

// stopwatch times one thing again and again.
type stopwatch struct {
	name  string
	time  func() (time.Duration, error)
	taken series // milliseconds
}

// sampleAll takes interleaved samples, after some that it drops.
func sampleAll(warmUps, samples int, all ...*stopwatch) error {
	err := interleave(warmUps+samples, all, func(s *stopwatch) error {
		took, err := s.time()
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		s.taken = append(s.taken, took.Seconds()*1e3)
		return nil
	})
	if err != nil {
		return err
	}
	for _, s := range all {
		s.taken = s.taken[warmUps:]
	}
	return nil
}

func wake(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	measures, err := wakeGo(ctx, n, binary, opts.samples)
	if err != nil {
		return report{}, err
	}
	scriptSamples := max(opts.samples/2, 1)
	for _, s := range scripts {
		more, err := s.measure(ctx, l, n, scriptSamples)
		if err != nil {
			return report{}, fmt.Errorf("%s: %w", s.language, err)
		}
		measures = append(measures, more...)
	}
	return report{
		baseline: "bare exec",
		measures: measures,
		method: fmt.Sprintf("%d interleaved samples for Go and %d for the others, to the first byte on a new connection; a bare server is polled every %s.\n"+
			"The share is that time less the app's own part, from its start until it listens, by its own clock.",
			opts.samples, scriptSamples, pollEvery),
	}, nil
}

func wakeGo(ctx context.Context, n *node, binary string, samples int) ([]measure, error) {
	woken := &stopwatch{name: "torpor", time: func() (time.Duration, error) { return timeWake(ctx, n, app.Default()) }}
	bare := &stopwatch{name: "bare exec", time: func() (time.Duration, error) { return timeExec(ctx, binary) }}
	activated := &stopwatch{name: activatorBinary, time: func() (time.Duration, error) { return timeActivation(ctx, binary) }}
	all := []*stopwatch{woken, bare}
	if installed(activatorBinary) {
		all = append(all, activated)
	}
	before, err := cpuSeconds(n.PID())
	if err = errors.Join(err, n.sleep(ctx, app.Default())); err != nil {
		return nil, err
	}
	if err := sampleAll(wakeWarmUps, samples, all...); err != nil {
		return nil, err
	}
	after, err := cpuSeconds(n.PID())
	activation := notMeasured(activatorBinary + ": not installed")
	if activated.taken != nil {
		activation = compareTypical("Go: beside "+activatorBinary, woken.taken, activated.taken)
	}
	return []measure{
		compareTypical("Go: first byte, median", woken.taken, bare.taken).atMostOver(2),
		compare("Go: first byte, p99", milliseconds, woken.taken.p99(), bare.taken.p99()),
		activation,
		alone("Go: node's CPU a wake and sleep", milliseconds, (after-before)*1e3/float64(wakeWarmUps+samples)),
	}, err
}

// timeVisit times a request to an instance, after a quiet moment.
func timeVisit(ctx context.Context, addr string, instance name.Instance) (time.Duration, error) {
	if err := wait.For(ctx, quiet); err != nil {
		return 0, err
	}
	began := time.Now()
	answered, err := firstByte(ctx, addr, hostOf(instance))
	return answered.Sub(began), err
}

// timeWake times a request to a sleeping instance, and puts it back to sleep.
func timeWake(ctx context.Context, n *node, instance name.Instance) (time.Duration, error) {
	took, err := timeVisit(ctx, n.Addr, instance)
	if err != nil {
		return 0, err
	}
	return took, n.sleep(ctx, instance)
}

// timeExec times a server from its exec to its first response, and ends it.
func timeExec(ctx context.Context, binary string) (time.Duration, error) {
	s, err := newApp(binary)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	return s.timeStart(ctx)
}

func (s *server) timeStart(ctx context.Context) (time.Duration, error) {
	if err := wait.For(ctx, quiet); err != nil {
		return 0, err
	}
	began := time.Now()
	answered, err := s.start(ctx)
	return answered.Sub(began), err
}

// timeActivation times the request that makes systemd's socket activator
// execute a server, and then ends the server.
func timeActivation(ctx context.Context, binary string) (time.Duration, error) {
	s, err := newApp(binary)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	activator := exec.CommandContext(ctx, activatorBinary, "--listen", s.addr, binary)
	activator.SysProcAttr, s.cmd = s.cmd.SysProcAttr, activator
	output, err := activator.StderrPipe()
	if err = errors.Join(err, activator.Start()); err != nil {
		return 0, err
	}
	defer s.stop()
	// Connecting to see whether the activator listens would start the server.
	if line, err := bufio.NewReader(output).ReadString('\n'); !strings.HasPrefix(line, "Listening on") {
		return 0, errors.Join(fmt.Errorf("it said %q", line), err)
	}
	return timeVisit(ctx, s.addr, app.Default())
}
