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
func (c *cli) watchAloud(ctx context.Context, node *client.Client, scope types.ProgressQuery, timeout time.Duration) (types.Progress, error) {
	ctx, stop := c.interruptible(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	board := newBoard(c.progress)
	defer board.erase()

	last, err := c.watch(ctx, node, scope, board.show)
	switch {
	case ctx.Err() == nil && client.IsAway(err):
		return last, fmt.Errorf("%w\nThe change is recorded, and goes on without this command whenever the node runs; `torpor ls %s` shows how far it has come", err, scope.App)
	case err == nil || ctx.Err() == nil:
		return last, err
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return last, fmt.Errorf("stopped watching after %s, though the change goes on: %s", human.Duration(timeout), describePending(last))
	}
	return last, fmt.Errorf("stopped watching, though the change goes on; `torpor ls %s` shows how far it has come", scope.App)
}

// watch polls until every instance has taken a change, an instance has failed, or the channel points
// to yet another release. It passes each answer to show, and returns the last.
func (c *cli) watch(ctx context.Context, node *client.Client, scope types.ProgressQuery, show func(types.Progress)) (last types.Progress, _ error) {
	for pause := minWatchPause; ; pause = backoff.Next(pause, minWatchPause, maxWatchPause) {
		p, err := node.Progress(ctx, scope)
		if err != nil {
			return last, err
		}
		if f := p.Failure; f != nil {
			return p, fmt.Errorf("%s: %s%s\n%s", f.Instance, f.Summary(), human.Colourless(types.QuoteOutput(f.Output)), p.Outcome)
		}
		superseded := last.Installed != 0 && p.Installed != last.Installed
		show(p)
		if p.Pending == 0 || superseded {
			return p, nil
		}
		last = p
		if wait.For(ctx, pause) != nil {
			return last, ctx.Err()
		}
	}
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
