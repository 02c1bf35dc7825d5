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

// AwaitRuns takes the drain, so that the app starts no new run, and returns nil once it has none in
// flight. Its timers and its queue do not matter, as the server that replaces it takes those over.
// Unless the app is then stopped, call Release.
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
		drained = s.Draining != nil && *s.Draining // A drain cannot be renewed, and may end before the runs do.
		if wait.For(ctx, runsPoll) != nil {
			return fmt.Errorf("it still has %s", human.Count(*s.ActiveRuns, "active run", "active runs"))
		}
	}
}
