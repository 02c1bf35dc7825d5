package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// runNode runs a node and prints its events, until a signal comes, begin fails, or the node has been upgraded.
// begin is called once the node takes commands, and its context ends when the node starts to stop.
func (c *cli) runNode(cfg node.Config, begin func(context.Context, *node.Node) error) error {
	cfg.Log, cfg.Version = slog.New(slog.NewTextHandler(c.progress, nil)), version()
	slog.SetDefault(cfg.Log)
	signals := watchSignals(cfg.InPlace == nil)
	defer signals.stop()
	ctx, fail := context.WithCancel(signals.first)
	defer fail()

	n, err := node.Open(ctx, cfg)
	if err != nil {
		return err
	}
	for _, warning := range n.Warnings() {
		c.progress.linef("note: %s", warning)
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	defer fail()
	answering.Go(func() { c.answerSignals(ctx, n, signals) })

	var beginErr error
	err = n.Run(ctx, signals.second, signals.leave, func(lasting context.Context) {
		c.out.linef("%s", describeStart(n, cfg))
		beginning, end := context.WithCancel(ctx)
		var begun sync.WaitGroup
		defer begun.Wait()
		defer end()
		begun.Go(func() {
			if err := begin(beginning, n); err != nil && beginning.Err() == nil {
				beginErr = err
				fail()
			}
		})
		c.printEvents(lasting, n.Journal())
	})
	return errors.Join(beginErr, err)
}

func describeStart(n *node.Node, cfg node.Config) string {
	text := fmt.Sprintf("torpor is listening on %s, ", n.Addr())
	if secure := n.TLSAddr(); secure != nil {
		text += fmt.Sprintf("for HTTPS on %s, ", secure)
	}
	if api := n.APIAddr(); api != nil {
		text += fmt.Sprintf("for the API on %s, ", api)
	}
	if peers := n.PeerAddr(); peers != nil {
		text += fmt.Sprintf("for other nodes on %s, ", peers)
	}
	text += fmt.Sprintf("with its state in %s", cfg.State)
	if cfg.Predecessor != nil {
		return fmt.Sprintf("torpor %s has taken over, as process %d\n%s", cfg.Version, os.Getpid(), text)
	}
	return text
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

// answerSignals upgrades the node at each SIGHUP, until ctx ends.
func (c *cli) answerSignals(ctx context.Context, n *node.Node, s *signals) {
	for {
		select {
		case <-s.hangUps:
			if _, err := n.Upgrade(ctx, auth.Caller{Name: "SIGHUP"}, types.Upgrade{}); err != nil {
				c.progress.linef("torpor: upgrade: %v", err)
			}
		case <-ctx.Done():
			if s.first.Err() != nil && !n.HandedOver() {
				c.progress.linef("stopping every app; interrupt again to kill them")
			}
			return
		}
	}
}

// signals holds the signals that control a node.
type signals struct {
	first, second context.Context // these end at the first signal to stop, and at the second
	leave         context.Context // ends at SIGUSR2, the signal to exit and leave the apps running
	hangUps       chan os.Signal
	stop          func()
}

// watchSignals begins to catch signals. SIGHUP asks for an upgrade if the node
// can be upgraded, and is otherwise a signal to stop.
func watchSignals(upgradable bool) *signals {
	s, stops := &signals{hangUps: make(chan os.Signal, 1)}, make(chan os.Signal, 2)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	s.leave = context.Background()
	if upgradable {
		s.leave, _ = signal.NotifyContext(s.leave, syscall.SIGUSR2) // The handler stays for the life of the process.
		signal.Notify(s.hangUps, syscall.SIGHUP)
	} else if !signal.Ignored(syscall.SIGHUP) { // nohup ignores SIGHUP, and that must stay so.
		signal.Notify(stops, syscall.SIGHUP)
	}
	// The node must keep running even if nothing reads its output. SIGPIPE is caught
	// and not ignored, because apps would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	second, endSecond := context.WithCancel(context.Background())
	first, endFirst := context.WithCancel(second)
	var listener sync.WaitGroup
	listener.Go(func() {
		// A terminal, a wrapper script and a supervisor may each pass on the same
		// keypress. So signals that come this close together count as one.
		const echo = 500 * time.Millisecond
		var firstAt time.Time
		for range stops {
			if firstAt.IsZero() {
				firstAt = time.Now()
				endFirst()
			} else if time.Since(firstAt) > echo {
				endSecond()
			}
		}
	})
	s.first = first
	s.second = second
	s.stop = func() {
		// The process is about to exit with its own status, which a late signal must not replace.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)
		signal.Stop(stops)
		close(stops)
		listener.Wait()
		endFirst()
		endSecond()
	}
	return s
}
