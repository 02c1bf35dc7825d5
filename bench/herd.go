package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// herdPoll is long, since polling hundreds of servers would otherwise take the CPU that they need to start.
const herdPoll = 20 * time.Millisecond

func herd(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	f := &fleet{size: opts.herd}
	if f.node, err = l.startNode(ctx, binary, noSettle); err != nil {
		return report{}, err
	}
	servers, err := newHerd(binary, f.size)
	if err = errors.Join(err, f.populate(ctx)); err != nil {
		return report{}, err
	}
	woken := &stopwatch{name: "torpor", time: func() (time.Duration, error) { return wakeHerd(ctx, f) }}
	bare := &stopwatch{name: "bare exec", time: func() (time.Duration, error) { return execHerd(ctx, servers) }}
	before, err := cpuSeconds(f.PID())
	if err = errors.Join(err, sampleAll(1, opts.rounds, woken, bare)); err != nil {
		return report{}, err
	}
	after, err := cpuSeconds(f.PID())
	return report{
		baseline: bare.name,
		measures: []measure{
			compareMedians("until the last response", milliseconds, woken.taken, bare.taken).ratioAtMost(1.3),
			alone("node's CPU a wake and sleep", milliseconds, (after-before)*1e3/float64((1+opts.rounds)*f.size)),
		},
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %d Go servers, each of which has run before; a bare one is polled every %s.",
			opts.rounds, f.size, herdPoll),
	}, err
}

// newHerd returns servers with a port each.
func newHerd(binary string, size int) (servers []*server, _ error) {
	taken := make(map[string]bool)
	for range 10 * size {
		s, err := newApp(binary)
		if err != nil {
			return nil, err
		}
		if !taken[s.addr] {
			s.poll = herdPoll
			taken[s.addr] = true
			servers = append(servers, s)
		}
		if len(servers) == size {
			return servers, nil
		}
	}
	return nil, fmt.Errorf("found only %d free ports of %d", len(servers), size)
}

// stampede makes all of the visits at once, and returns how long the last took.
func stampede(size int, visit func(i int) (time.Time, error)) (time.Duration, error) {
	time.Sleep(10 * quiet)
	var visitors sync.WaitGroup
	began, errs := time.Now(), make([]error, size)
	for i := range size {
		visitors.Go(func() { _, errs[i] = visit(i) })
	}
	visitors.Wait()
	return time.Since(began), cmp.Or(errs...)
}

func wakeHerd(ctx context.Context, f *fleet) (time.Duration, error) {
	took, lost := stampede(f.size, func(i int) (time.Time, error) { return firstByte(ctx, f.Addr, hostOf(tenantInstance(i+1))) })
	for i := range f.size {
		if err := f.sleep(ctx, tenantInstance(i+1)); err != nil {
			return 0, err
		}
	}
	return took, lost
}

func execHerd(ctx context.Context, servers []*server) (time.Duration, error) {
	for i := range servers {
		servers[i] = servers[i].again()
		defer servers[i].stop()
	}
	return stampede(len(servers), func(i int) (time.Time, error) { return servers[i].start(ctx) })
}
