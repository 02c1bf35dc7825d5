package main

import (
	"context"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/bench/internal/wire"
)

// lead is how far ahead each timer is set.
const lead = 100 * time.Millisecond

func ticks(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/tickserver")
	if err != nil {
		return report{}, err
	}
	w, err := l.startTickListener()
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle+w.settings())
	if err != nil {
		return report{}, err
	}
	bare, err := w.newApp(binary)
	if err != nil {
		return report{}, err
	}
	if err := l.keep(ctx, bare); err != nil {
		return report{}, err
	}
	var onces, sleeps series
	for range opts.samples {
		once, err := lateness(ctx, w, func(due time.Time) error {
			return send(ctx, n.Addr, wire.Put(appHost, fmt.Sprint("/timer/", due.UnixMilli())))
		})
		if err != nil {
			return report{}, fmt.Errorf("torpor: %w", err)
		}
		slept, err := lateness(ctx, w, func(due time.Time) error {
			time.Sleep(time.Until(due))
			return send(ctx, bare.addr, wire.Post(appHost))
		})
		if err != nil {
			return report{}, fmt.Errorf("bare timer: %w", err)
		}
		onces, sleeps = append(onces, once.Seconds()*1e3), append(sleeps, slept.Seconds()*1e3)
	}
	return report{
		baseline: "bare timer",
		measures: []measure{
			compare("lateness, median", milliseconds, onces.median(), sleeps.median()),
			compare("lateness, p99", milliseconds, onces.p99(), sleeps.p99()).atMost(50),
		},
		method: fmt.Sprintf("%d interleaved samples of each, set %s ahead and timed to the app's handler.\n"+
			"The bare timer is in this process, and posts on a new connection.", opts.samples, lead),
	}, nil
}

// lateness has arrange cause a tick at a given time, and returns how late it arrived.
func lateness(ctx context.Context, w tickListener, arrange func(due time.Time) error) (time.Duration, error) {
	due := time.Now().Add(lead).Truncate(time.Millisecond)
	if err := arrange(due); err != nil {
		return 0, err
	}
	_, arrived, err := w.next(ctx)
	if err == nil && arrived.Before(due) {
		err = fmt.Errorf("a tick came %s early", due.Sub(arrived))
	}
	return arrived.Sub(due), err
}
