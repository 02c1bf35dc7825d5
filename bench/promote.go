package main

import (
	"context"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const promotions = 6

// rescheduled differs from [briefSettle] by a schedule, which every sleeping instance has to be given.
const rescheduled = briefSettle + "[[schedule]]\nname = 'sweep'\ncron = '0 0 29 2 *'\npath = '/'\n"

// promotionFigures is what has been measured of one fleet.
type promotionFigures struct {
	plain, rescheduling series  // seconds
	wakes               float64 // the most that one promotion caused
}

func promote(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	var one, many promotionFigures
	if err := one.measure(ctx, l, binary, 1); err != nil {
		return report{}, err
	}
	if err := many.measure(ctx, l, binary, opts.instances); err != nil {
		return report{}, err
	}
	return report{
		baseline: "one instance",
		measures: []measure{
			compare("promotion, median", seconds, many.plain.median(), one.plain.median()).atMost(1),
			compare("one that adds or removes a schedule", seconds, many.rescheduling.median(), one.rescheduling.median()).atMost(1),
			compare("instances woken, at most", count, many.wakes, one.wakes).atMost(1),
		},
		method: fmt.Sprintf("%d sleeping instances, and %d promotions of each kind, timed until the API has answered.", opts.instances, promotions),
	}, nil
}

func (p *promotionFigures) measure(ctx context.Context, l *lab, server string, size int) (err error) {
	f := &fleet{size: size}
	if f.node, err = l.startNode(ctx, server, briefSettle); err != nil {
		return err
	}
	for _, settings := range []string{rescheduled, briefSettle} {
		if err := f.deploy(app, server, settings); err != nil {
			return err
		}
	}
	if err := f.populate(ctx); err != nil {
		return err
	}
	for round := range 2 * promotions {
		// v1 and v3 have no schedule.
		figures, release := &p.plain, []name.Release{1, 3}[round%2]
		if round >= promotions {
			figures, release = &p.rescheduling, []name.Release{2, 3}[round%2]
		}
		woken, seconds, err := f.promoteAndSleep(ctx, release)
		if err != nil {
			return err
		}
		*figures, p.wakes = append(*figures, seconds), max(p.wakes, float64(woken))
	}
	return f.Stop()
}

// promoteAndSleep promotes a release, and puts the instances that the promotion woke back to sleep.
func (f *fleet) promoteAndSleep(ctx context.Context, release name.Release) (woken int, seconds float64, _ error) {
	took, err := f.promote(ctx, release)
	if err != nil {
		return 0, 0, err
	}
	awake := make(map[name.Instance]bool)
	err = f.api.Events(ctx, journal.Query{Last: -1}, func(e journal.Event) error {
		if e.Kind == lifecycle.Woke {
			awake[e.Instance] = true
		}
		if e.Kind == lifecycle.Slept || e.Kind == lifecycle.Stopped {
			delete(awake, e.Instance)
		}
		return nil
	})
	for instance := range awake {
		if err == nil {
			err = f.sleep(ctx, instance)
		}
	}
	return len(awake), took.Seconds(), err
}
