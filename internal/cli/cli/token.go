package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) token() *cobra.Command {
	return family("token", "Make, list and revoke tokens for the API", c.tokenCreate(), c.tokenLs(), c.tokenRevoke())
}

func (c *cli) tokenCreate() *cobra.Command {
	var (
		grant = token.Grant{Role: token.Deployer}
		apps  []string
		ttl   time.Duration
	)
	cmd := c.withJSON(&cobra.Command{
		Use: "create NAME", Short: "Make a token and print it, which happens only this once",
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	})
	cmd.Flags().Var(parsed[token.Role]{value: &grant.Role, kind: "role", parse: token.ParseRole, format: asText[token.Role]}, "role", "viewer, deployer or admin")
	cmd.Flags().StringSliceVar(&apps, "app", nil, "limit it to this `app`; may be repeated")
	cmd.Flags().BoolVar(&grant.Previews, "previews", false, "limit it to previews")
	cmd.Flags().Var(durationFlag(&ttl), "ttl", "how long the token lasts (default: until it is revoked)")
	cmd.RunE = calling(c, name.ParseToken, func(cmd *cobra.Command, node *client.Client, n name.Token, _ []string) error {
		if cmd.Flags().Changed("app") && len(apps) == 0 { // --app "$UNSET" must be refused, and not make a token for every app.
			apps = []string{""}
		}
		for _, app := range apps {
			grant.Apps = append(grant.Apps, name.App(app))
		}
		made, err := node.CreateToken(cmd.Context(), types.TokenRequest{Name: n, Grant: grant, TTL: manifest.Duration(ttl)})
		if err != nil {
			return err
		}
		return show(c, made, func() {
			c.progress.linef("made the %s token %s, for %s; it is not shown again", made.Role, n, describeGrant(made.Grant))
			c.out.linef("%s", made.Secret)
		})
	})
	return cmd
}

func describeGrant(g token.Grant) string {
	apps := "every app"
	if len(g.Apps) > 0 {
		apps = join(g.Apps)
	}
	if g.Previews {
		return "previews of " + apps
	}
	return apps
}

func (c *cli) tokenLs() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "ls", Short: "List the tokens", Args: cobra.NoArgs,
		RunE: calling(c, name.ParseToken, func(cmd *cobra.Command, node *client.Client, _ name.Token, _ []string) error {
			tokens, err := node.Tokens(cmd.Context())
			if err != nil {
				return err
			}
			return show(c, tokens, func() {
				rows := [][]string{{"TOKEN", "ROLE", "FOR", "CREATED", "BY", "EXPIRES"}}
				for _, t := range tokens {
					expires := "never"
					if t.ExpiresAt != nil {
						expires = t.ExpiresAt.Local().Format(time.DateTime)
					}
					rows = append(rows, []string{string(t.Name), string(t.Role), describeGrant(t.Grant), t.Created.Local().Format(time.DateTime), t.By, expires})
				}
				c.out.table(rows)
			})
		}),
	})
}

func (c *cli) tokenRevoke() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "revoke NAME", Short: "Remove a token, and end the calls that are using it",
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: calling(c, name.ParseToken, func(cmd *cobra.Command, node *client.Client, n name.Token, _ []string) error {
			revoked, err := node.RevokeToken(cmd.Context(), n)
			if err != nil {
				return err
			}
			return show(c, revoked, func() { c.out.linef("revoked token %s", n) })
		}),
	})
}
