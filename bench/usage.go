package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/usage"
)

// usageCost times the counting by itself, because two nodes differ from round to round by far more than it costs.
func usageCost(ctx context.Context, l *lab, opts options) (report, error) {
	server, err := l.build(ctx, "bench/internal/rawserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, server, briefSettle)
	if err != nil {
		return report{}, err
	}
	gets := n.contender().sending([][]byte{wire.Get(appHost)})
	if err := race(ctx, opts, gets); err != nil {
		return report{}, err
	}
	var costs series
	for range opts.rounds {
		costs = append(costs, timeCounting())
	}
	const inMicroseconds unit = "%.2f µs"
	cost := compare("counting a request", inMicroseconds, costs.median(), gets.costs.median())
	return report{
		baseline: "a warm GET",
		method: fmt.Sprintf("Medians of %d rounds. Every core does nothing but count a request, its body and its response, for %d instances in turn.\n"+
			"The baseline is the node's CPU time for a GET on %d connections.", opts.rounds, countedInstances, connections),
		measures: []measure{cost, alone("share of the request", percent, 100*cost.figure/cost.baseline).under(2)},
	}, nil
}

const countedInstances = 1000

// timeCounting returns the microseconds that one core takes to count a request while the others do the same.
func timeCounting() float64 {
	const requests = 1_000_000
	var tally usage.Tally
	accounts := make([]usage.Account, countedInstances)
	for i := range accounts {
		accounts[i] = usage.Account{Tally: &tally, Instance: name.Instance(fmt.Sprint("crm/tenant-", i))}
	}
	var cores sync.WaitGroup
	began := time.Now()
	for range runtime.GOMAXPROCS(0) {
		cores.Go(func() {
			for i := range requests {
				account := accounts[i%len(accounts)]
				account.Request()
				account.Received(1)
				account.Sent(1)
			}
		})
	}
	cores.Wait()
	return float64(time.Since(began).Microseconds()) / requests
}
