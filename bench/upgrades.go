package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/sys/wait"
)

const upgradeCount = 20

func upgrades(ctx context.Context, l *lab, _ options) (report, error) {
	server, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, server, "")
	if err != nil {
		return report{}, err
	}
	var (
		worst         extremes
		slowest, calm series
		requests      int64
	)
	loading, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		requests, err = keepBusy(ctx, loading, n.Addr, usualMix, upgradeCount*waitTimeout, worst.note)
		return err
	})
	group.Go(func() error {
		defer stopLoad()
		for range upgradeCount {
			// The old process still passes requests on for a moment after the command has returned.
			if err := errors.Join(n.Upgrade(), wait.For(running, 200*time.Millisecond)); err != nil {
				return err
			}
			during, _ := worst.take()
			if err := wait.For(running, 500*time.Millisecond); err != nil {
				return err
			}
			after, _ := worst.take()
			slowest, calm = append(slowest, during), append(calm, after)
		}
		return nil
	})
	if err := errors.Join(group.Wait(), n.Stop()); err != nil {
		return report{}, err
	}
	return report{
		baseline: "no upgrade",
		measures: []measure{compare("slowest request, median", milliseconds, slowest.median(), calm.median())},
		method: fmt.Sprintf("%d upgrades under %d busy connections; all %d requests were answered by the app, and none was sent twice.\n"+
			"The slowest request in an upgrade is compared with that in the half second after it.", upgradeCount, connections, requests),
	}, nil
}
