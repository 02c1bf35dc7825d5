package handshake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// runsPoll is the pause between two counts of an app's runs.
const runsPoll = 100 * time.Millisecond

// AwaitRuns drains the app, so that it starts no new run, and returns nil once it has no
// active run. The app's timers and queue do not matter, because the server that replaces it
// takes them over. Unless the app is then stopped, call [Client.Cancel].
func (c *Client) AwaitRuns(ctx context.Context) error {
	for drained := false; ; {
		if !drained {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			if err := c.take(context.WithoutCancel(ctx), c.drainTime()); err != nil {
				return err
			}
		}
		s, err := c.readStatus(ctx)
		switch {
		case err != nil:
			return err
		case s.ActiveRuns == nil:
			return errors.New("the app did not count its activeRuns")
		case *s.ActiveRuns == 0:
			return nil
		}
		// A drain cannot be renewed. If it has expired before the runs have ended, ask for another.
		drained = s.Draining != nil && *s.Draining
		if wait.For(ctx, runsPoll) != nil {
			return fmt.Errorf("it still has %s", human.Count(*s.ActiveRuns, "active run", "active runs"))
		}
	}
}
