package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/node"
)

// runNode runs a node until a signal comes or begin fails, and prints its
// events. begin runs once the node takes commands, until it starts to stop.
func (c *cli) runNode(cfg node.Config, begin func(context.Context, *node.Node) error) error {
	cfg.Log = slog.New(slog.NewTextHandler(c.progress, nil))
	slog.SetDefault(cfg.Log)
	ctx, hurry, stop := c.onSignals()
	defer stop()
	ctx, fail := context.WithCancel(ctx)
	defer fail()

	n, err := node.Open(ctx, cfg)
	if err != nil {
		return err
	}
	for _, weakness := range n.Weaknesses() {
		c.progress.linef("note: %s", weakness)
	}
	var beginErr error
	err = n.Run(ctx, hurry, func(lasting context.Context) {
		c.out.linef("torpor is listening on %s, with its state in %s", n.Addr(), cfg.State)
		var beginning sync.WaitGroup
		defer beginning.Wait()
		beginning.Go(func() {
			if err := begin(ctx, n); err != nil && ctx.Err() == nil {
				beginErr = err
				fail()
			}
		})
		c.printEvents(lasting, n.Journal())
	})
	return errors.Join(beginErr, err)
}

func (c *cli) printEvents(ctx context.Context, j *journal.Journal) {
	err := j.Events(ctx, journal.Query{ThisRun: true, Follow: true}, func(events []journal.Event) error {
		for _, e := range events {
			c.out.linef("%s  %s", e.At.Local().Format(time.TimeOnly), describeEvent(e))
		}
		return nil
	})
	if err != nil {
		c.progress.linef("torpor: %v", err)
	}
}

// onSignals returns contexts that end at the first signal to stop and at the second.
func (c *cli) onSignals() (first, second context.Context, stop func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A node must outlive whatever reads its output. Apps would inherit an ignored signal.
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)

	second, endSecond := context.WithCancel(context.Background())
	first, endFirst := context.WithCancel(second)
	var listener sync.WaitGroup
	listener.Go(func() {
		// A terminal, a wrapper and a supervisor may each pass on one keypress.
		const echo = 500 * time.Millisecond
		var firstAt time.Time
		for range signals {
			if firstAt.IsZero() {
				firstAt = time.Now()
				endFirst()
				c.progress.linef("stopping every app; interrupt again to kill them")
			} else if time.Since(firstAt) > echo {
				endSecond()
			}
		}
	})
	return first, second, func() {
		signal.Stop(signals)
		close(signals)
		listener.Wait()
		endFirst()
		endSecond()
	}
}
