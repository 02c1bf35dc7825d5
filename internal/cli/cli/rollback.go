package cli

import (
	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) rollback() *cobra.Command {
	var r types.Rollback
	var alone bool
	cmd := c.withJSON(&cobra.Command{
		Use: "rollback APP[/NAME] [RELEASE]", Short: "Go back to the last release that worked, or to the one given",
		Long: "Go back to the last release that worked, or to the one given.\n\n" +
			"APP moves a channel. An instance that cannot follow stays where it is, and is listed.\n" +
			"APP/NAME pins that one instance, until it is retried or its channel points to another release.\n\n" +
			"Without --restore-data, data is left as it is: by rolling back you confirm that the release can use it, even if a later release has migrated it.",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: c.completeInstances,
	})
	f := newFollowing(cmd).withChannel(cmd, &r.NoWake)
	cmd.Flags().BoolVar(&alone, "alone", false, "roll back only the app's default instance, and not its channel")
	cmd.Flags().BoolVar(&r.RestoreData, "restore-data", false, "also put back the data from before the hold swap, undoing every write since")
	cmd.Flags().BoolVar(&r.Force, "force", false, "after a failed hold swap, allow one instance a release other than its good one")
	cmd.Flags().BoolVar(&r.Retry, "retry", false, "lift the halt of a release that has failed")
	cmd.RunE = calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) (err error) {
		if len(args) > 0 {
			if r.Release, err = name.ParseRelease(args[0]); err != nil {
				return err
			}
		}
		var promoted types.Promoted
		switch {
		case n.IsDefault() && !alone:
			promoted, err = node.Rollback(cmd.Context(), n.App(), f.channel, r)
		case cmd.Flags().Changed("channel"):
			return fault.Invalid.Errorf("rolling back one instance moves no channel: leave out --channel")
		default:
			f.instance = n
			promoted, err = node.RollBackInstance(cmd.Context(), n, r)
		}
		if err != nil {
			return err
		}
		for _, restored := range promoted.Restored {
			c.progress.linef("%s", describeRestored(restored))
		}
		if r.RestoreData && len(promoted.Restored) == 0 && (f.instance != "" || promoted.PinnedCount == 0) {
			c.note("no later release has run on the data, so none was restored")
		}
		return c.follow(cmd.Context(), node, promoted, f)
	})
	return c.nameOptionalIf(cmd, beginsWith(isRelease))
}
