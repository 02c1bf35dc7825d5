package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/api/client"
	"github.com/torpor-host/torpor/internal/control"
	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/supervisor"
)

const (
	defaultWatchTimeout = 15 * time.Minute
	// The watch looks often at first, since many swaps take milliseconds.
	minWatchPause = 5 * time.Millisecond
	maxWatchPause = 100 * time.Millisecond
)

func scopeOf(p control.Promoted) supervisor.Scope {
	return supervisor.Scope{App: p.App, Channel: p.Channel, Since: p.At}
}

// watchAloud is watch with its progress printed, and a time limit.
func (c *cli) watchAloud(ctx context.Context, node *client.Client, scope supervisor.Scope, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	last := "no answer came"
	err := c.watch(ctx, node, scope, func(pending string) {
		last = pending
		c.progress.linef("%s", pending)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("stopped watching after %s, though the change goes on: %s", human.Duration(timeout), last)
	}
	return err
}

// watch returns once every instance has taken a change, or one has failed to.
// It calls report when what is pending changes.
func (c *cli) watch(ctx context.Context, node *client.Client, scope supervisor.Scope, report func(pending string)) error {
	var reported, warned string
	for pause := minWatchPause; ; pause = min(2*pause, maxWatchPause) {
		p, err := node.Progress(ctx, scope)
		if err != nil {
			return err
		}
		if p.Warning != warned {
			warned = p.Warning
			c.progress.linef("warning: %s", warned)
		}
		if f := p.Failure; f != nil {
			return fmt.Errorf("%s: %s%s\nNothing serves %[1]s now. `torpor logs %[1]s` shows more; fix it and deploy again",
				f.Instance, f.Summary(), plain(control.QuoteOutput(f.Output)))
		}
		if p.Pending == 0 {
			return nil
		}
		if pending := describePending(p); pending != reported {
			reported = pending
			report(pending)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func describePending(p control.Progress) string {
	var parts []string
	for _, e := range p.Examples {
		parts = append(parts, fmt.Sprintf("%s: %s", e.Instance, e.Doing))
	}
	if more := p.Pending - len(p.Examples); more > 0 {
		parts = append(parts, fmt.Sprintf("%d more", more))
	}
	return strings.Join(parts, "; ")
}
