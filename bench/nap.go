package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
)

const napper name.App = "napper"

func nap(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	if err := n.deploy(napper, binary, briefSettle+"sleep.nap = '20ms'\n"); err != nil {
		return report{}, err
	}
	thawed, awake := n.visitsWhile(ctx, napper.Default(), lifecycle.PhaseNapping), n.visitsWhile(ctx, app.Default(), lifecycle.PhaseAwake)
	before, err := cpuSeconds(n.PID())
	if err = errors.Join(err, sampleAll(wakeWarmUps, opts.samples, thawed, awake)); err != nil {
		return report{}, err
	}
	after, err := cpuSeconds(n.PID())
	return report{
		baseline: "warm request",
		measures: []measure{
			compareTypical("first byte, median", thawed.taken, awake.taken).atMostOver(1),
			compare("first byte, p99", milliseconds, thawed.taken.p99(), awake.taken.p99()),
			alone("node's CPU for one of each, with the checks", milliseconds, (after-before)*1e3/float64(wakeWarmUps+opts.samples)),
		},
		method: fmt.Sprintf("%d interleaved samples of each, on new connections, %s after a check that the app naps or is awake.", opts.samples, quiet),
	}, err
}

// visitsWhile times requests that find an instance in a phase.
func (n *node) visitsWhile(ctx context.Context, instance name.Instance, phase lifecycle.Phase) *stopwatch {
	return &stopwatch{name: string(instance), time: func() (time.Duration, error) {
		if err := n.awaitPhase(ctx, instance, phase); err != nil {
			return 0, err
		}
		return timeVisit(ctx, n.Addr, instance)
	}}
}
