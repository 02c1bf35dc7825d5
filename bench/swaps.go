package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	swapSettings = "deploy.settle = '50ms'\ndeploy.swap = %q\n"
	// watchEvery is seldom enough for the watch not to compete with a swap.
	watchEvery = 40 * time.Millisecond
)

func swaps(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	overlaps, err := swapUnderLoad(ctx, l, binary, manifest.SwapOverlap, opts.swaps)
	if err != nil {
		return report{}, fmt.Errorf("overlap: %w", err)
	}
	holds, err := swapUnderLoad(ctx, l, binary, manifest.SwapHold, opts.swaps)
	if err != nil {
		return report{}, fmt.Errorf("hold: %w", err)
	}
	bare, err := timeRestarts(ctx, binary, opts.swaps)
	if err != nil {
		return report{}, fmt.Errorf("bare restart: %w", err)
	}
	return report{
		baseline: "baseline",
		measures: []measure{
			compare("hold: longest wait at the gate, median", milliseconds, holds.waits.median(), bare.median()).atMostOver(10),
			compare("hold: slowest request, median", milliseconds, holds.slowest.median(), holds.calm.median()),
			compare("overlap: slowest request, median", milliseconds, overlaps.slowest.median(), overlaps.calm.median()),
		},
		method: fmt.Sprintf("%d swaps of each kind under %d busy connections; all %d requests were answered by the app.\n"+
			"A wait is what Server-Timing reports, against the server's own stop and start on an idle machine, polled every %s.\n"+
			"The slowest request in a swap is compared with that in as long a time with none.",
			opts.swaps, connections, overlaps.requests+holds.requests, pollEvery),
	}, nil
}

// swapFigures has a figure in milliseconds for each swap.
type swapFigures struct {
	waits, slowest, calm series
	requests             int64
}

// swapUnderLoad promotes two releases in turn, so that each swap is a first run.
func swapUnderLoad(ctx context.Context, l *lab, server string, mode manifest.Swap, count int) (f swapFigures, err error) {
	settings := fmt.Sprintf(swapSettings, mode)
	n, err := l.startNode(ctx, server, settings)
	if err != nil {
		return f, err
	}
	if err := n.deploy(app, server, settings); err != nil {
		return f, err
	}
	var worst extremes
	loading, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		f.requests, err = keepBusy(ctx, loading, n.Addr, usualMix, time.Duration(count)*waitTimeout, worst.note)
		return err
	})
	group.Go(func() error {
		defer stopLoad()
		for swap := range count {
			began := time.Now()
			if _, err := n.promote(running, name.Release(swap%2+1)); err != nil {
				return err
			}
			took, waited := worst.take()
			if err := wait.For(running, time.Since(began)); err != nil {
				return err
			}
			calm, _ := worst.take()
			f.slowest = append(f.slowest, took)
			f.waits = append(f.waits, waited)
			f.calm = append(f.calm, calm)
		}
		return nil
	})
	return f, errors.Join(group.Wait(), n.Stop())
}

// extremes keeps the longest that any request has taken, and has waited.
type extremes struct {
	mu           sync.Mutex
	took, waited time.Duration
}

func (e *extremes) note(took, waited time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.took, e.waited = max(e.took, took), max(e.waited, waited)
}

// take returns both maxima in milliseconds, and resets them.
func (e *extremes) take() (took, waited float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	took, waited = e.took.Seconds()*1e3, e.waited.Seconds()*1e3
	e.took, e.waited = 0, 0
	return took, waited
}

// promote returns once a release has settled, with how long the call to promote it took.
func (n *node) promote(ctx context.Context, release name.Release) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	began := time.Now()
	promoted, err := n.api.Promote(ctx, app, name.Stable, types.Promotion{Release: release})
	took := time.Since(began)
	for err == nil {
		if err = wait.For(ctx, watchEvery); err != nil {
			break
		}
		var p types.Progress
		p, err = n.api.Progress(ctx, types.ProgressQuery{App: app, Channel: name.Stable, Since: promoted.At})
		switch {
		case p.Failure != nil:
			return 0, errors.New(p.Failure.Summary())
		case p.Pending == 0 && p.Settled == release:
			return took, nil
		}
	}
	return 0, err
}

// timeRestarts times a server from its stop signal to its successor's first response.
func timeRestarts(ctx context.Context, binary string, count int) (restarts series, _ error) {
	s, err := newApp(binary)
	if err != nil {
		return nil, err
	}
	defer func() { s.stop() }()
	if _, err := s.start(ctx); err != nil {
		return nil, err
	}
	for range count {
		if err := wait.For(ctx, quiet); err != nil {
			return nil, err
		}
		began := time.Now()
		if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
			return nil, err
		}
		_ = s.cmd.Wait() // It can only report the signal.
		s = s.again()
		answered, err := s.start(ctx)
		if err != nil {
			return nil, err
		}
		restarts = append(restarts, answered.Sub(began).Seconds()*1e3)
	}
	return restarts, nil
}
