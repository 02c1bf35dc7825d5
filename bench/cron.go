package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// neighbour is the app that has visitors during the rush.
	neighbour  name.App = "neighbour"
	visitEvery          = 20 * time.Millisecond

	noSettle = "deploy.settle = '0s'\n"
	// armingTime is the least time that is allowed for the deploy that sets the schedule.
	armingTime = 10 * time.Second
)

// rush is what was measured while every tenant got one tick.
type rush struct {
	took             time.Duration
	visits, failures int // requests to the neighbour
	worstVisit       time.Duration
}

func cron(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/tickserver")
	if err != nil {
		return report{}, err
	}
	w, err := l.startTickListener()
	if err != nil {
		return report{}, err
	}
	f := &fleet{size: opts.tenants}
	if f.node, err = l.startNode(ctx, binary, noSettle); err != nil {
		return report{}, err
	}
	if err := f.deploy(neighbour, binary, noSettle); err != nil {
		return report{}, err
	}
	if err := f.populate(ctx); err != nil {
		return report{}, err
	}
	width := 2 * runtime.NumCPU() // as many as a node wakes at once
	bare, err := f.watch(ctx, time.Now(), func() error { return execMany(ctx, w, binary, f.size, width) })
	if err != nil {
		return report{}, fmt.Errorf("bare exec: %w", err)
	}
	ticked, err := f.tickAll(ctx, w, binary)
	if err != nil {
		return report{}, fmt.Errorf("torpor: %w", err)
	}
	return report{
		baseline: "bare exec",
		measures: []measure{
			compare("until the last tick", seconds, ticked.took.Seconds(), bare.took.Seconds()).ratioAtMost(2),
			compare("neighbour's failures", count, float64(ticked.failures), float64(bare.failures)).atMost(0),
			compare("neighbour's worst latency", milliseconds, ticked.worstVisit.Seconds()*1e3, bare.worstVisit.Seconds()*1e3),
		},
		method: fmt.Sprintf("%d tenants, at their first wake, %d at once; each bare server is started, polled, sent one POST and killed.\n"+
			"Another app on the node is visited every %s during both: %d and %d times.",
			f.size, width, visitEvery, ticked.visits, bare.visits),
	}, nil
}

// tickAll gives every tenant a schedule for a minute just ahead, and waits for its tick.
func (f *fleet) tickAll(ctx context.Context, w tickListener, binary string) (rush, error) {
	minute := time.Now().Add(armingTime + time.Minute).Truncate(time.Minute)
	if err := f.deploy(app, binary, noSettle+w.settings()+yearly(minute)); err != nil {
		return rush{}, err
	}
	if time.Now().After(minute) {
		return rush{}, errors.New("the deploy lasted beyond the minute that it scheduled")
	}
	if err := wait.For(ctx, time.Until(minute)); err != nil {
		return rush{}, err
	}
	return f.watch(ctx, minute, func() error {
		for ticked := make(map[string]bool); len(ticked) < f.size; {
			instance, _, err := w.next(ctx)
			if err != nil {
				return fmt.Errorf("after %d of %d tenants: %w", len(ticked), f.size, err)
			}
			ticked[instance] = true
		}
		return nil
	})
}

// watch times work from began, and visits the neighbour until it ends.
func (n *node) watch(ctx context.Context, began time.Time, work func() error) (r rush, err error) {
	var visitor sync.WaitGroup
	working, done := context.WithCancel(ctx)
	visitor.Go(func() {
		for more := true; more; more = wait.For(working, visitEvery) == nil {
			asked := time.Now()
			if send(ctx, n.Addr, wire.Get(string(neighbour)+".localhost")) != nil {
				r.failures++
			}
			r.visits, r.worstVisit = r.visits+1, max(r.worstVisit, time.Since(asked))
		}
	})
	err = work()
	r.took = time.Since(began)
	done()
	visitor.Wait()
	return r, err
}

// execMany runs total servers for one tick each, width at once.
func execMany(ctx context.Context, w tickListener, binary string, total, width int) (err error) {
	// Each goroutine keeps one port. Goroutines that chose ports as they went could choose the same port.
	lanes := make([]*server, width)
	for i := range lanes {
		if lanes[i], err = w.newApp(binary); err != nil {
			return err
		}
	}
	var begun atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, lane := range lanes {
		group.Go(func() error {
			for begun.Add(1) <= int64(total) {
				if err := execOnce(ctx, lane.again()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		for range total {
			if _, _, err := w.next(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func execOnce(ctx context.Context, s *server) error {
	defer s.stop()
	if _, err := s.start(ctx); err != nil {
		return err
	}
	return send(ctx, s.addr, wire.Post(appHost))
}
