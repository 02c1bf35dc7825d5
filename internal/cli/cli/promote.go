package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// following holds the flags that say how a command watches its change.
type following struct {
	channel  name.Channel
	instance name.Instance // empty to watch all of the channel's instances
	timeout  time.Duration
	detach   bool
}

func newFollowing(cmd *cobra.Command) *following {
	f := &following{channel: name.Stable, timeout: defaultWatchTimeout}
	cmd.Flags().Var(durationFlag(&f.timeout), "timeout", "how long to watch")
	cmd.Flags().BoolVar(&f.detach, "detach", false, "do not watch")
	return f
}

// withChannel adds the flags of a command that points a channel to a release.
func (f *following) withChannel(cmd *cobra.Command, noWake *bool) *following {
	cmd.Flags().Var(channelFlag(&f.channel), "channel", "the channel to point to the release")
	cmd.Flags().BoolVar(noWake, "no-wake", false, "if every instance sleeps, wake none to try the release")
	return f
}

func (c *cli) promote() *cobra.Command {
	var p types.Promotion
	cmd := c.withJSON(&cobra.Command{
		Use: "promote APP RELEASE", Short: "Point a channel to a release, and watch instances take it",
		Args: cobra.ExactArgs(2), ValidArgsFunction: c.completeApps,
	})
	f := newFollowing(cmd).withChannel(cmd, &p.NoWake)
	cmd.Flags().BoolVar(&p.Retry, "retry", false, "lift the halt of a release that has failed")
	cmd.Flags().BoolVar(&p.ReuseData, "reuse-data", false, "give a new default instance the data kept from an earlier one")
	cmd.RunE = calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, args []string) (err error) {
		if p.Release, err = name.ParseRelease(args[0]); err != nil {
			return err
		}
		promoted, err := node.Promote(cmd.Context(), app, f.channel, p)
		if err != nil {
			return err
		}
		return c.follow(cmd.Context(), node, promoted, f)
	})
	return cmd
}

func (c *cli) rollback() *cobra.Command {
	var r types.Rollback
	cmd := c.withJSON(&cobra.Command{
		Use: "rollback APP [RELEASE]", Short: "Go back to the last release that worked, or to the one given",
		Long: "Go back to the last release that worked, or to the one given.\n\n" +
			"Without --restore-data, data is left as it is: by rolling back you confirm that the release can use it, even if a later release has migrated it.",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: c.completeApps,
	})
	f := newFollowing(cmd).withChannel(cmd, &r.NoWake)
	cmd.Flags().BoolVar(&r.RestoreData, "restore-data", false, "also put back the data from before the hold swap, undoing every write since")
	cmd.Flags().BoolVar(&r.Force, "force", false, "after a failed hold swap, allow a release other than the good one")
	cmd.Flags().BoolVar(&r.Retry, "retry", false, "lift the halt of a release that has failed")
	cmd.RunE = calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, args []string) (err error) {
		if len(args) > 0 {
			if r.Release, err = name.ParseRelease(args[0]); err != nil {
				return err
			}
		}
		promoted, err := node.Rollback(cmd.Context(), app, f.channel, r)
		if err != nil {
			return err
		}
		for _, restored := range promoted.Restored {
			c.progress.linef("%s", describeRestored(restored))
		}
		if r.RestoreData && len(promoted.Restored) == 0 {
			c.note("no later release has run on any instance's data, so none was restored")
		}
		return c.follow(cmd.Context(), node, promoted, f)
	})
	return cmd
}

func (c *cli) retry() *cobra.Command {
	cmd := c.withJSON(&cobra.Command{
		Use: "retry NAME", Short: "Let one instance try a failed release again",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
	})
	f := newFollowing(cmd)
	cmd.RunE = calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
		promoted, err := node.Retry(cmd.Context(), n)
		if err != nil {
			return err
		}
		f.instance = n
		return c.follow(cmd.Context(), node, promoted, f)
	})
	return cmd
}

// follow watches a promotion, unless the user gave --detach. Its last line says how the promotion ended.
func (c *cli) follow(ctx context.Context, node *client.Client, p types.Promoted, f *following) error {
	if p.Notice != "" {
		c.progress.linef("note: %s", p.Notice)
	}
	if h := p.Halt; h != nil {
		return fmt.Errorf("%s %s is installed, but %s%s\n%s", p.App, p.Release, h.Summary(), human.Colourless(types.QuoteOutput(h.Output)), h.Remedy)
	}
	settled := p.Untried == 0
	if !f.detach {
		last, err := c.watchAloud(ctx, node, scopeOf(p, f.instance), f.timeout)
		if err != nil {
			return err
		}
		settled = settled || last.Settled == p.Release
		switch {
		case last.Installed == 0:
			return fmt.Errorf("%s was removed while %s was being deployed to it", cmp.Or(p.Instance, p.App.Default()), p.Release)
		case last.Installed != p.Release:
			return fmt.Errorf("%s %s was superseded: channel %s now points to %s", p.App, p.Release, p.Channel, last.Installed)
		case p.Trying && !settled && last.Running == 0:
			return fmt.Errorf("%s %s is installed, but its first run was cancelled before it had settled", p.App, p.Release)
		}
	}
	return show(c, p, func() { c.out.linef("%s", describePromotion(p, f.instance, settled)) })
}

func scopeOf(p types.Promoted, only name.Instance) types.ProgressQuery {
	return types.ProgressQuery{App: p.App, Channel: p.Channel, Instance: only, Since: p.At}
}

func describePromotion(p types.Promoted, only name.Instance, settled bool) string {
	switch {
	case p.Instances == 0:
		return fmt.Sprintf("%s %s is on channel %s, which no instance follows", p.App, p.Release, p.Channel)
	case p.ExpiresAt != nil && only == "":
		return fmt.Sprintf("preview %s has %s %s, until %s", p.Instance, p.Release, at(p.URL), p.ExpiresAt.Local().Format(time.DateTime))
	case !settled:
		return fmt.Sprintf("%s %s is installed, but has not proved itself yet, %s", p.App, p.Release, at(p.URL))
	case only != "":
		return fmt.Sprintf("%s runs %s %s", only, p.Release, at(p.URL))
	case p.Instances > 1:
		return fmt.Sprintf("%s %s is deployed to %s, the first %s; sleeping instances get it when they wake",
			p.App, p.Release, human.Count(p.Instances, "instance", "instances"), at(p.URL))
	}
	return fmt.Sprintf("%s %s is deployed %s", p.App, p.Release, at(p.URL))
}
