package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/torpor-host/torpor/bench/internal/wire"
)

// methods measures GETs and POSTs apart, since a POST takes a new connection to the app.
// The baseline is another torpor binary if one is given, and otherwise the standard library's proxy.
func methods(ctx context.Context, l *lab, opts options) (report, error) {
	server, err := l.build(ctx, "bench/internal/rawserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, server, briefSettle)
	if err != nil {
		return report{}, err
	}
	other, err := l.startBaseline(ctx, server, opts.baseline)
	if err != nil {
		return report{}, err
	}
	gets, posts := [][]byte{wire.Get(appHost)}, [][]byte{wire.Post(appHost)}
	kinds := []struct {
		name         string
		ours, theirs *contender
	}{
		{"GET", n.contender().sending(gets), other.sending(gets)},
		{"POST", n.contender().sending(posts), other.sending(posts)},
		{fmt.Sprintf("1 POST in %d", postEvery), n.contender(), other},
	}
	result := report{
		baseline: other.name,
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %s; %d connections. CPU is the proxy's own.",
			opts.rounds, opts.duration, connections),
	}
	for _, k := range kinds {
		if err := race(ctx, opts, k.ours, k.theirs); err != nil {
			return report{}, err
		}
		result.measures = append(result.measures,
			compareMedians(k.name+": requests a second", count, k.ours.rates, k.theirs.rates),
			compareMedians(k.name+": CPU a request", microseconds, k.ours.costs, k.theirs.costs))
	}
	return result, nil
}

// sending returns the same process as a contender that gets other requests.
func (c contender) sending(requests [][]byte) *contender {
	c.requests = requests
	c.rates = nil
	c.costs = nil
	return &c
}

// startBaseline puts a torpor binary in front of a server, or with none the standard library's proxy.
func (l *lab) startBaseline(ctx context.Context, server, torpor string) (*contender, error) {
	if torpor == "" {
		return startReverseProxy(ctx, l, server)
	}
	n, err := l.newNode(ctx)
	if err != nil {
		return nil, err
	}
	if n.Binary, err = filepath.Abs(torpor); err != nil {
		return nil, err
	}
	if err := n.Start(); err != nil {
		return nil, err
	}
	baseline := n.contender()
	baseline.name = filepath.Base(torpor)
	return baseline, n.deploy(app, server, briefSettle)
}
