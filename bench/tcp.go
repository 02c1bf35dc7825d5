package main

import (
	"context"
	"fmt"
)

func tcpPort(ctx context.Context, l *lab, opts options) (report, error) {
	if !installed(haproxyBinary) {
		return report{baseline: "haproxy", method: "Not measured: install haproxy, as with `apt-get install haproxy`."}, nil
	}
	binary, err := l.build(ctx, "bench/internal/rawserver")
	if err != nil {
		return report{}, err
	}
	baseline, err := startHaproxy(ctx, l, binary, "mode tcp")
	if err != nil {
		return report{}, err
	}
	published, err := newServer(binary) // For its address alone.
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, fmt.Sprintf("%s[[tcp]]\npublish = %q", briefSettle, published.addr))
	if err != nil {
		return report{}, err
	}
	torpor := &contender{name: "torpor", addr: published.addr, pid: n.PID(), requests: usualMix}
	if err := race(ctx, opts, torpor, baseline); err != nil {
		return report{}, err
	}
	return report{
		baseline: baseline.name,
		measures: []measure{
			compareMedians("exchanges a second", count, torpor.rates, baseline.rates).ratioAtLeast(0.8),
			compareMedians("proxy's CPU an exchange", microseconds, torpor.costs, baseline.costs),
		},
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %s; %d connections, each with one small exchange in flight.\n"+
			"haproxy is in TCP mode, with a thread for each core and no log.", opts.rounds, opts.duration, connections),
	}, nil
}
