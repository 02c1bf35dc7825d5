package cli

import (
	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
)

func (c *cli) orders() []*cobra.Command {
	return []*cobra.Command{
		c.order(types.Wake, "Wake an instance, and begin its idle window again"),
		c.order(types.Sleep, "Drain an instance and put it to sleep; the next request wakes it"),
		c.order(types.Stop, "Stop an instance; nothing wakes it until `start`"),
		c.order(types.Start, "Lift a stop, and wake the instance"),
		c.order(types.Restart, "Replace an instance's launch, dropping no request"),
	}
}

func (c *cli) order(command types.Command, short string) *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: string(command) + " NAME", Short: short,
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			s, err := node.Do(cmd.Context(), n, command)
			if err != nil {
				return err
			}
			return show(c, s, func() {
				if command == types.Sleep && (s.Phase == lifecycle.PhaseWaking || s.Phase == lifecycle.PhaseAwake) {
					c.out.linef("%s slept, and a request has woken it again", n)
					return
				}
				c.out.linef("%s is %s", n, s.Phase)
			})
		}),
	}))
}

func (c *cli) autosleep() *cobra.Command {
	var wakeToo bool
	cmd := c.withJSON(&cobra.Command{
		Use: "autosleep [on|off]", Short: "Suspend or resume automatic sleep on this node",
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs), ValidArgs: []string{"on", "off"},
		RunE: func(cmd *cobra.Command, args []string) error {
			node, err := c.client()
			if err != nil {
				return err
			}
			var a journal.Autosleep
			switch {
			case len(args) > 0:
				on := args[0] == "on"
				a, err = node.SetAutosleep(cmd.Context(), journal.Autosleep{Sleep: on, Wake: on || !wakeToo})
			case wakeToo:
				err = fault.Invalid.Errorf("--wake goes with `autosleep off`")
			default:
				a, err = node.Autosleep(cmd.Context())
			}
			if err != nil {
				return err
			}
			words := map[bool]string{true: "on", false: "off"}
			return show(c, a, func() { c.out.linef("automatic sleep is %s, and automatic wake is %s", words[a.Sleep], words[a.Wake]) })
		},
	})
	cmd.Flags().BoolVar(&wakeToo, "wake", false, "with off, suspend automatic wake too")
	return cmd
}
