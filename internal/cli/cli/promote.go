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
	eager    bool // the change takes every instance through its release, so the watch shows a progress bar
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

const eagerUsage = "take sleeping instances through the release now, a few at a time, and let them sleep again"

func (c *cli) promote() *cobra.Command {
	var p types.Promotion
	cmd := c.withJSON(&cobra.Command{
		Use: "promote APP RELEASE", Short: "Point a channel to a release, and watch instances take it",
		Args: cobra.ExactArgs(2), ValidArgsFunction: c.completeApps,
	})
	f := newFollowing(cmd).withChannel(cmd, &p.NoWake)
	cmd.Flags().BoolVar(&p.Eager, "eager", false, eagerUsage)
	cmd.Flags().BoolVar(&p.Retry, "retry", false, "lift the halt of a release that has failed")
	cmd.Flags().BoolVar(&p.ReuseData, "reuse-data", false, "give a new default instance the data kept from an earlier one")
	var rehearse bool
	addRehearseFlag(cmd, &rehearse, "retry")
	cmd.RunE = calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, args []string) (err error) {
		if p.Release, err = name.ParseRelease(args[0]); err != nil {
			return err
		}
		if rehearse {
			return c.rehearse(cmd.Context(), node, app, f.channel, p.Release)
		}
		f.eager = p.Eager
		promoted, err := node.Promote(cmd.Context(), app, f.channel, p)
		if err != nil {
			return err
		}
		return c.follow(cmd.Context(), node, promoted, f)
	})
	return c.nameOptional(cmd)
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
	return c.nameOptional(cmd)
}

// follow watches a promotion, unless the user gave --detach. Its last line says how the promotion ended.
func (c *cli) follow(ctx context.Context, node *client.Client, p types.Promoted, f *following) error {
	if p.Notice != "" {
		c.progress.linef("note: %s", p.Notice)
	}
	for _, pinned := range p.Pinned {
		c.progress.linef("%s", pinned.Summary())
	}
	if more := p.PinnedCount - len(p.Pinned); more > 0 {
		c.progress.linef("and %d more; `torpor ls %s` shows them all", more, p.App)
	}
	if h := p.Halt; h != nil {
		return fmt.Errorf("%s %s is installed, but %s%s\n%s", p.App, p.Release, h.Summary(), human.Colourless(types.QuoteOutput(h.Output)), h.Remedy)
	}
	settled := p.Untried == 0
	var last types.Progress
	if !f.detach {
		var err error
		if last, err = c.watchAloud(ctx, node, scopeOf(p, f.instance), *f); err != nil {
			return err
		}
		settled = settled || last.Settled == p.Release || last.Done > 0 && len(last.Failed) > 0
		switch {
		case last.Installed == 0:
			return fmt.Errorf("%s was removed while %s was being deployed to it", cmp.Or(p.Instance, p.App.Default()), p.Release)
		case last.Installed != p.Release:
			return fmt.Errorf("%s %s was superseded: channel %s now points to %s", p.App, p.Release, p.Channel, last.Installed)
		case !settled && len(last.Failed) > 0:
			return fmt.Errorf("%s %s is installed, and has failed on every instance that tried it. That is within deploy.tolerate, "+
				"so the others will try it as they wake; `torpor rollback %[1]s%[3]s` prevents that", p.App, p.Release, channelSuffix(p.Channel))
		case p.Trying && !settled && last.Running == 0:
			return fmt.Errorf("%s %s is installed, but its first run was cancelled before it had settled", p.App, p.Release)
		}
	}
	return show(c, followed{Promoted: p, Failed: last.Failed}, func() { c.out.linef("%s", describePromotion(p, f.instance, settled, describeFleet(p, last, f.eager))) })
}

// followed is what --json prints for a promotion that has been watched to its end.
type followed struct {
	types.Promoted
	Failed []types.Failed `json:"failed,omitempty"` // the failures that were tolerated
}

// channelSuffix returns what a suggested command needs to name a channel.
func channelSuffix(channel name.Channel) string {
	if channel == name.Stable {
		return ""
	}
	return " --channel " + string(channel)
}

func scopeOf(p types.Promoted, only name.Instance) types.ProgressQuery {
	return types.ProgressQuery{App: p.App, Channel: p.Channel, Instance: only, Since: p.At}
}

// describeFleet says how many of a channel's instances have really run its release, and where the others stand.
func describeFleet(p types.Promoted, last types.Progress, eager bool) string {
	if last.Instances == 0 { // The change was not watched.
		return ""
	}
	text := fmt.Sprintf("; it has settled on %d", last.Done)
	if len(last.Failed) > 0 {
		text += fmt.Sprintf(", and failed on %d", len(last.Failed))
	}
	if last.Asleep > 0 {
		text += fmt.Sprintf("; %s yet to run it", human.Count(last.Asleep, "sleeping instance has", "sleeping instances have"))
	}
	if last.Asleep > 0 && !eager {
		text += fmt.Sprintf(", at the next wake or with `torpor promote %s %s%s --eager`", p.App, p.Release, channelSuffix(p.Channel))
	}
	return text
}

func describePromotion(p types.Promoted, only name.Instance, settled bool, fleet string) string {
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
		return fmt.Sprintf("%s %s is deployed to %s, the first %s%s",
			p.App, p.Release, human.Count(p.Instances-p.PinnedCount, "instance", "instances"), at(p.URL), fleet)
	}
	return fmt.Sprintf("%s %s is deployed %s", p.App, p.Release, at(p.URL))
}
