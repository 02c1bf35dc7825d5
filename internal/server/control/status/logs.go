package status

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/logs"
)

// Logs reads an instance's log, as [logs.Store.Read] does. It calls emit at least once.
func (c *Controller) Logs(ctx context.Context, n name.Instance, last int, follow bool, emit func([]logs.Line) error) error {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return err
	}
	if follow && c.cfg.Ownership != nil {
		owned, release := c.cfg.Ownership.WhileOwned(ctx, r.Instance)
		defer release()
		err = c.readLogs(owned, r, last, follow, emit)
		if ctx.Err() == nil && owned.Err() != nil {
			err = context.Cause(owned)
		}
		return err
	}
	return c.readLogs(ctx, r, last, follow, emit)
}

func (c *Controller) readLogs(ctx context.Context, r catalog.Resolved, last int, follow bool, emit func([]logs.Line) error) error {
	c.cfg.Supervisor.FlushOutput(r.ID)
	if err := emit(nil); err != nil {
		return err
	}
	return c.cfg.Logs.Read(ctx, r.ID, last, follow, emit)
}
