package main

import (
	"context"
	"fmt"
	"time"
)

const warmUp = time.Second

// contender is a process under load, with one figure of each kind for each round.
type contender struct {
	name, addr string
	pid        int
	rates      series // requests a second
	costs      series // µs of its CPU time a request
}

func warm(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/rawserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	backend, proxy, err := startReverseProxy(ctx, l, binary)
	if err != nil {
		return report{}, err
	}
	torpor := &contender{name: "torpor", addr: n.Addr, pid: n.PID()}
	baseline := &contender{name: "ReverseProxy", addr: proxy.addr, pid: proxy.cmd.Process.Pid}
	direct := &contender{name: "no proxy", addr: backend.addr, pid: backend.cmd.Process.Pid}

	if err := direct.round(ctx, opts.duration); err != nil {
		return report{}, err
	}
	if err := race(ctx, torpor, baseline, opts); err != nil {
		return report{}, err
	}
	return report{
		baseline: baseline.name,
		measures: []measure{
			compareMedians("requests a second", count, torpor.rates, baseline.rates).ratioAtLeast(1.3),
			compareMedians("proxy's CPU a request", microseconds, torpor.costs, baseline.costs),
		},
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %s; %d connections; 1 request in %d a POST.\n"+
			"With no proxy, the same load and backend reach %s requests a second.",
			opts.rounds, opts.duration, connections, postEvery, count.format(direct.rates.median())),
	}, nil
}

// startReverseProxy starts the baseline, in front of its own copy of the backend.
func startReverseProxy(ctx context.Context, l *lab, backendBinary string) (backend, proxy *server, err error) {
	binary, err := l.build(ctx, "bench/internal/reverseproxy")
	if err != nil {
		return nil, nil, err
	}
	if backend, err = newApp(backendBinary); err != nil {
		return nil, nil, err
	}
	if err := l.keep(ctx, backend); err != nil {
		return nil, nil, err
	}
	if proxy, err = newServer(binary, backend.addr); err != nil {
		return nil, nil, err
	}
	return backend, proxy, l.keep(ctx, proxy)
}

// race warms both up and then runs their rounds. They take turns to go first,
// so that a drift in the machine's speed favours neither.
func race(ctx context.Context, a, b *contender, opts options) error {
	for _, c := range []*contender{a, b} {
		if _, _, err := load(ctx, c.addr, warmUp); err != nil {
			return fmt.Errorf("warm up %s: %w", c.name, err)
		}
	}
	for range opts.rounds {
		for _, c := range []*contender{a, b} {
			if err := c.round(ctx, opts.duration); err != nil {
				return err
			}
		}
		a, b = b, a
	}
	return nil
}

func (c *contender) round(ctx context.Context, d time.Duration) error {
	before, err := cpuSeconds(c.pid)
	if err != nil {
		return err
	}
	requests, took, err := load(ctx, c.addr, d)
	if err != nil {
		return fmt.Errorf("load %s: %w", c.name, err)
	}
	after, err := cpuSeconds(c.pid)
	if err != nil {
		return err
	}
	c.rates = append(c.rates, float64(requests)/took.Seconds())
	c.costs = append(c.costs, (after-before)*1e6/float64(requests))
	return nil
}
