package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) move() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "move NAME NODE", Short: "Give an instance to another node, with its data and timers, while requests wait",
		Args: cobra.ExactArgs(2), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, rest []string) error {
			to, err := name.ParseNode(rest[0])
			if err != nil {
				return err
			}
			moved, err := node.Move(cmd.Context(), n, to)
			if err != nil {
				return err
			}
			return show(c, moved, func() {
				if len(moved.Instances) == 0 {
					c.out.linef("%s is on %s already", n, to)
				} else {
					c.out.linef("%s", describeMove(moved))
				}
			})
		}),
	}))
}

func describeMove(m types.Moved) string {
	return fmt.Sprintf("moved %s from %s to %s", join(m.Instances), m.From, m.To)
}

func (c *cli) nodeDrain() *cobra.Command {
	var undo bool
	cmd := c.withJSON(&cobra.Command{
		Use: "drain NAME", Short: "Move a node's instances to other nodes, and give it no new ones",
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: calling(c, name.ParseNode, func(cmd *cobra.Command, node *client.Client, n name.Node, _ []string) error {
			if undo {
				opened, err := node.Undrain(cmd.Context(), n)
				if err != nil {
					return err
				}
				return show(c, opened, func() { c.out.linef("%s takes new instances again", n) })
			}
			err := node.Drain(cmd.Context(), n, func(m types.Moved) error { return showLine(c, m, describeMove) })
			if err == nil {
				c.progress.linef("%s has no instances, and takes none until `torpor node drain %[1]s --undo`", n)
			}
			return err
		}),
	})
	cmd.Flags().BoolVar(&undo, "undo", false, "let it take new instances again; none is moved back")
	return cmd
}

func (c *cli) nodeRebalance() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "rebalance", Short: "Move instances until the nodes own about as many each, sleeping ones first", Args: cobra.NoArgs,
		RunE: calling(c, name.ParseNode, func(cmd *cobra.Command, node *client.Client, _ name.Node, _ []string) error {
			if err := node.Rebalance(cmd.Context(), func(m types.Moved) error { return showLine(c, m, describeMove) }); err != nil {
				return err
			}
			all, err := node.Nodes(cmd.Context())
			if err != nil {
				return err
			}
			var counts []string
			for _, n := range all.Nodes {
				counts = append(counts, fmt.Sprintf("%s has %d", n.Name, n.Instances))
			}
			c.progress.linef("the nodes are as even as their instances allow: %s", join(counts))
			return nil
		}),
	})
}
