package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	defaultWatchTimeout = 15 * time.Minute
	// A watch polls often at first, since many swaps take only milliseconds.
	minWatchPause = 5 * time.Millisecond
	maxWatchPause = 100 * time.Millisecond
)

// watchAloud watches a change and shows its progress. A signal or the timeout
// ends the watch, but not the change.
func (c *cli) watchAloud(ctx context.Context, node *client.Client, scope types.ProgressQuery, f following) (types.Progress, error) {
	ctx, stop := c.interruptible(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	board := newBoard(c.progress)
	board.hasBar = f.eager

	last, err := c.watch(ctx, node, scope, board.show)
	board.erase()
	c.listFailed(last)
	switch {
	case ctx.Err() == nil && client.IsAway(err):
		return last, fmt.Errorf("%w\nThe change is recorded, and goes on without this command whenever the node runs; `torpor ls %s` shows how far it has come", err, scope.App)
	case err == nil || ctx.Err() == nil:
		return last, err
	case last.Failure != nil:
		return last, failureOf(last)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return last, fmt.Errorf("stopped watching after %s, though the change goes on: %s", human.Duration(f.timeout), describePending(last))
	}
	return last, fmt.Errorf("stopped watching, though the change goes on; `torpor ls %s` shows how far it has come", scope.App)
}

// listFailed prints each instance on which a release has failed, except the one that the watch's error describes.
func (c *cli) listFailed(p types.Progress) {
	for _, f := range p.Failed {
		if p.Failure == nil || p.Failure.Instance != f.Instance {
			c.progress.linef("%s: %s%s\n%s", f.Instance, f.Summary(), human.Colourless(types.QuoteOutput(f.Output)), f.Remedy)
		}
	}
}

// watch polls until every instance has taken a change, a failure has stopped it, or the channel points to yet another
// release. After a failure it waits for the other first runs that are under way, so that every failure is reported.
// It passes each answer to show, and returns the last.
func (c *cli) watch(ctx context.Context, node *client.Client, scope types.ProgressQuery, show func(types.Progress)) (last types.Progress, _ error) {
	for pause := minWatchPause; ; pause = backoff.Next(pause, minWatchPause, maxWatchPause) {
		p, err := node.Progress(ctx, scope)
		if err != nil {
			return last, err
		}
		if p.Failure != nil && (p.Trying == 0 || p.Instances <= 1) {
			return p, failureOf(p)
		}
		superseded := last.Installed != 0 && p.Installed != last.Installed
		show(p)
		if p.Pending == 0 && p.Failure == nil || superseded {
			return p, nil
		}
		last = p
		if wait.For(ctx, pause) != nil {
			return last, ctx.Err()
		}
	}
}

func failureOf(p types.Progress) error {
	f := p.Failure
	return fmt.Errorf("%s: %s%s\n%s", f.Instance, f.Summary(), human.Colourless(types.QuoteOutput(f.Output)), p.Outcome)
}

func describePending(p types.Progress) string {
	var parts []string
	for _, e := range p.Examples {
		parts = append(parts, fmt.Sprintf("%s: %s", e.Instance, e.Doing))
	}
	if more := p.Pending - len(p.Examples); more > 0 {
		parts = append(parts, fmt.Sprintf("%d more", more))
	} else if parts == nil {
		return "no answer came"
	}
	return strings.Join(parts, "; ")
}
