package main

import (
	"context"
	"fmt"
	"os"
)

// rival is a proxy that warm requests are compared with.
type rival struct {
	name    string
	present bool
	ratio   float64 // that torpor should reach; zero if there is no target
	start   func() (*contender, error)

	*contender // nil until it has been started
}

func rivals(ctx context.Context, l *lab, backend string) []*rival {
	return []*rival{
		{name: "ReverseProxy", present: true, ratio: 1.5, start: func() (*contender, error) { return startReverseProxy(ctx, l, backend) }},
		{name: "Caddy", present: installed(caddyBinary), ratio: 2.3, start: func() (*contender, error) { return startCaddy(ctx, l, backend, nil) }},
		{name: "nginx", present: installed(nginxBinary), start: func() (*contender, error) { return startNginxProxy(ctx, l, backend, "") }},
		{name: "haproxy", present: installed(haproxyBinary), start: func() (*contender, error) { return startHaproxy(ctx, l, backend, haproxyHTTP) }},
	}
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
	backend, err := l.keepApp(ctx, binary)
	if err != nil {
		return report{}, err
	}
	torpor := n.contender()
	direct := backend.contender("no proxy")
	peers := rivals(ctx, l, binary)
	all := []*contender{torpor}
	for _, r := range peers {
		if !r.present {
			continue
		}
		if r.contender, err = r.start(); err != nil {
			return report{}, fmt.Errorf("start %s: %w", r.name, err)
		}
		all = append(all, r.contender)
	}
	if err := direct.round(ctx, opts.duration); err != nil {
		return report{}, err
	}
	if err := race(ctx, opts, all...); err != nil {
		return report{}, err
	}
	result := report{
		baseline: "peer",
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %s; %d connections; 1 request in %d a POST. CPU is the proxy's own.\n"+
			"With no proxy, the same load and backend reach %s requests a second.",
			opts.rounds, opts.duration, connections, postEvery, count.format(direct.rates.median())),
	}
	for _, r := range peers {
		result.measures = append(result.measures, r.beside(torpor)...)
	}
	if opts.chart != "" {
		err = os.WriteFile(opts.chart, chart(all), 0o644)
	}
	return result, err
}

func (r *rival) beside(torpor *contender) []measure {
	if !r.present {
		return []measure{notMeasured(r.name + ": not installed")}
	}
	rate := compareMedians(r.name+": requests a second", count, torpor.rates, r.rates)
	if r.ratio > 0 {
		rate = rate.ratioAtLeast(r.ratio)
	}
	return []measure{rate, compareMedians(r.name+": CPU a request", microseconds, torpor.costs, r.costs)}
}
