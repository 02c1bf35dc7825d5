package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
)

func (c *cli) console() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "console", Short: "Print a link that signs one browser in to the web console", Args: cobra.NoArgs,
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, _ name.App, _ []string) error {
			made, err := node.OfferSignIn(cmd.Context())
			if err != nil {
				return err
			}
			if made.URL == nil {
				return errors.New("the console is served with the API, which is not on TCP: give the node --api or --api-host")
			}
			return show(c, made, func() {
				c.progress.linef("open this in a browser; it works once, until %s", made.ExpiresAt.Local().Format(time.TimeOnly))
				c.out.linef("%s", *made.URL)
			})
		}),
	})
}
