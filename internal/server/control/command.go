package control

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Command is something that an instance can be told to do.
type Command string

// The commands.
const (
	Wake    Command = "wake"
	Sleep   Command = "sleep"
	Stop    Command = "stop"
	Start   Command = "start"
	Restart Command = "restart"
)

var orders = map[Command]lifecycle.Order{
	Wake: lifecycle.OrderWake, Start: lifecycle.OrderWake, Restart: lifecycle.OrderRestart,
	Sleep: lifecycle.OrderSleep, Stop: lifecycle.OrderStop,
}

// Do carries out a command and waits for its outcome.
func (c *Control) Do(ctx context.Context, n name.Instance, command Command) (Status, error) {
	order, known := orders[command]
	if !known {
		return Status{}, fault.NotFound.Errorf("there is no command %q", command)
	}
	if command == Stop || command == Start {
		if err := c.setStopped(ctx, n, command == Stop); err != nil {
			return Status{}, err
		}
	}
	r, err := c.resolveOwned(n)
	if err != nil {
		return Status{}, err
	}
	if command == Restart {
		c.cfg.Data.LookForData(r.Instance) // Whether the instance has files decides how it swaps.
	}
	err = c.cfg.Supervisor.Order(ctx, r, order)
	if err != nil {
		return Status{}, cmp.Or(c.explain(r, err), fmt.Errorf("%s %s: %w", command, n, err))
	}
	if command == Sleep || command == Stop {
		c.cfg.Data.AwaitCopy(ctx, r.ID)
	}
	return c.Status(ctx, n)
}

func (c *Control) setStopped(ctx context.Context, n name.Instance, stopped bool) error {
	return c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		r, err := c.resolve(n)
		if err == nil && r.Stopped != stopped {
			i := *r.Instance
			i.Stopped = stopped
			tx.PutInstance(&i)
		}
		return err
	})
}

// QuoteOutput formats a launch's last lines to follow a sentence about it.
func QuoteOutput(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return "\nIts last output:\n  | " + strings.Join(lines, "\n  | ")
}
