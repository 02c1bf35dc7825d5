package main

import (
	"context"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	viewApp      = name.App("viewed")
	viewSettings = "deploy.settle = '0s'\ndata.keep = ['db.sqlite3', 'media/']\ndata.scratch = ['tmp/']\n"
)

func tenants(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	if err := n.deploy(viewApp, binary, viewSettings); err != nil {
		return report{}, err
	}
	var plain, viewed, fresh series
	kinds := []struct {
		samples *series
		take    func(sample int) (time.Duration, error)
	}{
		{&plain, func(int) (time.Duration, error) { return timeWake(ctx, n, app.Default()) }},
		{&viewed, func(int) (time.Duration, error) { return timeWake(ctx, n, viewApp.Default()) }},
		{&fresh, func(sample int) (time.Duration, error) { return timeSignUp(ctx, n, tenant(sample)) }},
	}
	for sample := range wakeWarmUps + opts.samples {
		for turn := range kinds {
			kind := kinds[(sample+turn)%len(kinds)] // Each follows each other's work as often.
			took, err := kind.take(sample)
			if err != nil {
				return report{}, err
			}
			if sample >= wakeWarmUps {
				*kind.samples = append(*kind.samples, took.Seconds()*1e3)
			}
		}
	}
	return report{
		baseline: "plain wake",
		measures: []measure{
			compare("wake with keep and scratch, median", milliseconds, viewed.median(), plain.median()).atMostOver(1),
			compare("new tenant's first byte, median", milliseconds, fresh.median(), plain.median()).atMostOver(50),
		},
		method: fmt.Sprintf("%d interleaved samples of each. A tenant has keep and scratch paths, and is timed from the API call that makes it.", opts.samples),
	}, nil
}

// timeSignUp times a tenant from its making to its first response, and puts it to sleep.
func timeSignUp(ctx context.Context, n *node, local string) (time.Duration, error) {
	instance, err := viewApp.Instance(local)
	if err != nil {
		return 0, err
	}
	if err := wait.For(ctx, quiet); err != nil {
		return 0, err
	}
	began := time.Now()
	saved, err := n.api.SaveInstance(ctx, instance, types.InstanceChange{}, types.CreateOnly)
	if err != nil {
		return 0, err
	}
	answered, err := firstByte(ctx, n.Addr, string(saved.Hosts[0]))
	if err != nil {
		return 0, err
	}
	return answered.Sub(began), n.sleep(ctx, instance)
}
