package cli

import (
	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

func (c *cli) keys() *cobra.Command {
	var rotation types.Rotation
	rotate := c.withJSON(&cobra.Command{
		Use: "rotate", Short: "Replace the keys that sign releases and seal secrets, on every node, while they run", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := c.client()
			if err != nil {
				return err
			}
			done, err := node.RotateKeys(cmd.Context(), rotation)
			if err != nil {
				return err
			}
			return show(c, done, func() {
				c.out.linef("the keys are new: signed %s and sealed %s again. Older backups still hold the old keys",
					human.Count(done.Signed, "record", "records"), human.Count(done.Sealed, "set of secrets", "sets of secrets"))
				if len(done.Nodes) > 0 {
					c.out.linef("only %s can open them; a node that is away takes them when it is back. Unused join tokens no longer work", join(done.Nodes))
				}
			})
		},
	})
	rotate.Flags().BoolVar(&rotation.Distrust, "distrust", false, "also reject everything that the old root keys signed; use this after a leak")
	return family("keys", "Export or replace the node's keys", c.exportRecovery(), rotate, &cobra.Command{
		Use: "rotate-instance-tokens", Short: "Give every instance a new TORPOR_TOKEN, while the node is stopped", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			dir, err := c.ownStateDir()
			if err == nil {
				err = statedir.RotateInstanceTokens(dir)
			}
			if err == nil {
				c.out.linef("every instance gets a new token, and the handshake a new key, when the node next starts")
			}
			return err
		},
	})
}
