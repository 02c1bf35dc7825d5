package cli

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (c *cli) releases() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "releases APP", Short: "List an app's releases",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeApps,
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, _ []string) error {
			releases, err := node.Releases(cmd.Context(), app)
			if err != nil {
				return err
			}
			return show(c, releases, func() {
				c.out.table(releaseRows(releases))
				if len(releases) > 0 && releases[0].Uncounted > 0 {
					c.note(human.Count(releases[0].Uncounted, "instance is", "instances are") + " not counted, because of a move or a node that does not answer")
				}
			})
		}),
	}))
}

// releaseRows has columns for commits only if some release has one.
func releaseRows(releases []types.Release) [][]string {
	rows := [][]string{{"RELEASE", "CREATED", "SIZE", "DIGEST", "SWAP", "STATE", "INSTANCES", "CHANNELS"}}
	hasCommits := slices.ContainsFunc(releases, func(r types.Release) bool { return r.Commit != nil })
	if hasCommits {
		rows[0] = append(rows[0], "COMMIT", "AUTHOR", "MESSAGE")
	}
	for _, r := range releases {
		row := []string{
			r.Release.String(), r.Created.Local().Format(time.DateTime), human.Bytes(r.Bytes),
			fmt.Sprintf("%.19s", r.Digest), string(r.Swap), string(r.State), strconv.Itoa(r.Instances), join(r.Channels),
		}
		if r.Commit != nil {
			row = append(row, r.Commit.Short(), r.Commit.AuthorName(), r.Commit.Subject())
		} else if hasCommits {
			row = append(row, "-", "-", "-")
		}
		rows = append(rows, row)
	}
	return rows
}

func (c *cli) channel() *cobra.Command {
	return family("channel", "List and remove the channels that `deploy` and `promote` make", c.channelList(), c.channelRemove())
}

func (c *cli) channelList() *cobra.Command {
	return c.nameOptional(c.withJSON(&cobra.Command{
		Use: "ls APP", Short: "List an app's channels",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeApps,
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, _ []string) error {
			channels, err := node.Channels(cmd.Context(), app)
			if err != nil {
				return err
			}
			return show(c, channels, func() {
				rows := [][]string{{"CHANNEL", "RELEASE", "PREVIOUS", "INSTANCES"}}
				for _, ch := range channels {
					rows = append(rows, []string{string(ch.Channel), ch.Release.String(), releaseOrDash(ch.Previous), strconv.Itoa(ch.Instances)})
				}
				c.out.table(rows)
			})
		}),
	}))
}

func (c *cli) channelRemove() *cobra.Command {
	return c.nameOptional(&cobra.Command{
		Use: "rm APP CHANNEL", Short: "Remove a channel that no instance follows",
		Args: cobra.ExactArgs(2), ValidArgsFunction: c.completeApps,
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, args []string) error {
			channel, err := name.ParseChannel(args[0])
			if err != nil {
				return err
			}
			if _, err = node.RemoveChannel(cmd.Context(), app, channel); err == nil {
				c.out.linef("removed channel %s of %s", channel, app)
			}
			return err
		}),
	})
}
