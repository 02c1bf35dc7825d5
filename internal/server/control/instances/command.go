package instances

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

var orders = map[types.Command]lifecycle.Order{
	types.Wake: lifecycle.OrderWake, types.Start: lifecycle.OrderWake, types.Restart: lifecycle.OrderRestart,
	types.Sleep: lifecycle.OrderSleep, types.Stop: lifecycle.OrderStop,
}

// Do carries out a command and waits for its outcome.
func (c *Controller) Do(ctx context.Context, n name.Instance, command types.Command) (types.Status, error) {
	order, known := orders[command]
	if !known {
		return types.Status{}, fault.NotFound.Errorf("there is no command %q", command)
	}
	if command == types.Stop || command == types.Start {
		if err := c.setStopped(ctx, n, command == types.Stop); err != nil {
			return types.Status{}, err
		}
	}
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return types.Status{}, err
	}
	err = c.cfg.Supervisor.Order(ctx, r, order)
	if err != nil {
		return types.Status{}, cmp.Or(c.cfg.Status.Explain(r, err), fmt.Errorf("%s %s: %w", command, n, err))
	}
	if command == types.Sleep || command == types.Stop {
		c.cfg.Data.AwaitCopy(ctx, r.ID)
	}
	return c.cfg.Status.Status(ctx, n)
}

func (c *Controller) setStopped(ctx context.Context, n name.Instance, stopped bool) error {
	return c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		r, err := c.cfg.Lookup.Resolve(n)
		if err == nil && r.Stopped != stopped {
			i := *r.Instance
			i.Stopped = stopped
			tx.PutInstance(&i)
		}
		return err
	})
}

// Autosleep reports whether the node puts apps to sleep, and wakes them, by itself.
func (c *Controller) Autosleep() journal.Autosleep { return c.cfg.Supervisor.Autosleep() }

// SetAutosleep changes what [Controller.Autosleep] reports.
func (c *Controller) SetAutosleep(ctx context.Context, a journal.Autosleep) error {
	return c.cfg.Supervisor.SetAutosleep(ctx, a)
}

// RunSchedule runs a schedule now, in addition to its usual times, and waits for the outcome.
func (c *Controller) RunSchedule(n name.Instance, schedule string) (journal.Run, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return journal.Run{}, err
	}
	return c.cfg.Timers.RunNow(r, schedule, c.cfg.Supervisor)
}

// Exec runs a command beside an instance, with the given standard files, until it or ctx ends.
// terminal is nil unless those files are a terminal.
func (c *Controller) Exec(ctx context.Context, n name.Instance, args []string, stdio [3]*os.File, terminal *runner.Terminal) (runner.Exit, error) {
	r, err := c.cfg.Lookup.ResolveOwned(n)
	if err != nil {
		return runner.Exit{}, err
	}
	if len(args) == 0 || args[0] == "" {
		return runner.Exit{}, fault.Invalid.Errorf("give a command to run")
	}
	exit, err := c.cfg.Supervisor.Exec(ctx, r, args, stdio, terminal)
	if err != nil {
		err = cmp.Or(c.cfg.Status.Explain(r, err), err)
	}
	return exit, err
}
