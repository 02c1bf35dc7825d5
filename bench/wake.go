package main

import (
	"context"
	"fmt"
	"time"
)

const (
	wakeWarmUps = 10
	// quiet lets the work of ending a server die down before the next sample.
	quiet = 40 * time.Millisecond
)

func wake(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	if err := n.sleep(ctx, app.Default()); err != nil {
		return report{}, err
	}
	var wakes, execs series
	for range wakeWarmUps + opts.samples {
		woke, err := timeWake(ctx, n)
		if err != nil {
			return report{}, fmt.Errorf("torpor: %w", err)
		}
		ran, err := timeExec(ctx, binary)
		if err != nil {
			return report{}, fmt.Errorf("bare exec: %w", err)
		}
		wakes, execs = append(wakes, woke.Seconds()*1e3), append(execs, ran.Seconds()*1e3)
	}
	wakes, execs = wakes[wakeWarmUps:], execs[wakeWarmUps:]
	return report{
		baseline: "bare exec",
		measures: []measure{
			compare("first byte, median", milliseconds, wakes.median(), execs.median()).atMostOver(5),
			compare("first byte, p99", milliseconds, wakes.p99(), execs.p99()),
		},
		method: fmt.Sprintf("%d interleaved samples of each, on new connections; the bare server is polled every %s.",
			opts.samples, pollEvery),
	}, nil
}

// timeWake times a request to the sleeping app, and puts it back to sleep.
func timeWake(ctx context.Context, n *node) (time.Duration, error) {
	if err := pause(ctx, quiet); err != nil {
		return 0, err
	}
	began := time.Now()
	answered, err := firstByte(ctx, n.Addr, appHost)
	if err != nil {
		return 0, err
	}
	return answered.Sub(began), n.sleep(ctx, app.Default())
}

// timeExec times a server from its exec to its first response, and ends it.
func timeExec(ctx context.Context, binary string) (time.Duration, error) {
	s, err := newApp(binary)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	if err := pause(ctx, quiet); err != nil {
		return 0, err
	}
	began := time.Now()
	answered, err := s.start(ctx)
	return answered.Sub(began), err
}
