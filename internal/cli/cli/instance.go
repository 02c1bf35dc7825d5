package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/tenantcsv"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

const reuseDataUsage = "give a new instance the data that was kept when an instance of the same name was removed"

func (c *cli) instance() *cobra.Command {
	return family("instance", "Add and change instances", c.instanceAdd(), c.instanceImport(), c.instanceSet())
}

// instanceFlags are the flags that describe an instance.
type instanceFlags struct {
	types.InstanceChange
	add, remove []string
}

func (f *instanceFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(channelFlag(&f.Channel), "channel", "the channel to follow (at first: stable)")
	cmd.Flags().StringSliceVar(&f.add, "add-host", nil, "a custom `host`, which may be a wildcard and may have a path")
}

func (f *instanceFlags) change() types.InstanceChange {
	change := f.InstanceChange
	for _, host := range f.add {
		change.AddHosts = append(change.AddHosts, name.Route(host))
	}
	for _, host := range f.remove {
		change.RemoveHosts = append(change.RemoveHosts, name.Route(host))
	}
	return change
}

func (c *cli) instanceAdd() *cobra.Command {
	var flags instanceFlags
	var from name.Instance
	var fork types.Fork
	cmd := c.withJSON(&cobra.Command{
		Use: "add APP/NAME", Short: "Add an instance, with its own hosts and data",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeApps,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			if from != "" {
				return c.fork(cmd.Context(), node, from, n, fork)
			}
			if fork != (types.Fork{}) {
				return fault.Invalid.Errorf("--snapshot, --at and --ttl go with --from")
			}
			saved, err := node.SaveInstance(cmd.Context(), n, flags.change(), types.CreateOnly)
			if err != nil {
				return err
			}
			if saved.Notice != "" {
				c.progress.linef("note: %s", saved.Notice)
			}
			return show(c, saved, func() { c.out.linef("%s is %s", n, at(saved.URL)) })
		}),
	})
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&flags.ReuseData, "reuse-data", false, reuseDataUsage)
	cmd.Flags().Var(parsed[name.Instance]{value: &from, kind: "name", parse: name.ParseInstance, format: asText[name.Instance]},
		"from", "make it a preview, with this instance's release and a copy of its data")
	cmd.Flags().Var(durationFlag((*time.Duration)(&fork.TTL)), "ttl", "how long that preview lasts")
	cmd.Flags().Lookup("ttl").DefValue = manifest.Duration(types.DefaultTTL).String()
	addMomentFlags(cmd, &fork.Moment)
	for _, other := range []string{"channel", "add-host", "reuse-data"} {
		cmd.MarkFlagsMutuallyExclusive("from", other)
	}
	return cmd
}

func (c *cli) fork(ctx context.Context, node *client.Client, from, n name.Instance, fork types.Fork) error {
	fork.Name = n.Local()
	if n.App() != from.App() || n.IsDefault() {
		return fault.Invalid.Errorf("a copy of %s needs a name such as %s/test", from, from.App())
	}
	made, err := node.Fork(ctx, from, fork)
	if err != nil {
		return err
	}
	c.note(made.Notice)
	return show(c, made, func() {
		c.out.linef("%s is %s, with %s and a copy of the data of %s; it expires at %s", n, at(made.URL), made.Release, from, localTime(*made.ExpiresAt))
	})
}

func (c *cli) instanceSet() *cobra.Command {
	var flags instanceFlags
	cmd := c.withJSON(&cobra.Command{
		Use: "set NAME", Short: "Change an instance's channel or hosts",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
		RunE: calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, _ []string) error {
			if flags.Channel == "" && len(flags.add)+len(flags.remove) == 0 {
				return fault.Invalid.Errorf("give --channel, --add-host or --remove-host")
			}
			scope := types.ProgressQuery{App: n.App(), Instance: n, Since: time.Now()}
			saved, err := node.SaveInstance(cmd.Context(), n, flags.change(), types.ChangeOnly)
			if saved.Notice != "" {
				c.progress.linef("note: %s", saved.Notice)
			}
			if err == nil && flags.Channel != "" {
				_, err = c.watchAloud(cmd.Context(), node, scope, following{timeout: defaultWatchTimeout})
			}
			if err != nil {
				return err
			}
			return show(c, saved, func() { c.out.linef("%s follows %s, at %s", n, saved.Channel, join(saved.Hosts)) })
		}),
	})
	flags.addTo(cmd)
	cmd.Flags().StringSliceVar(&flags.remove, "remove-host", nil, "a custom `host` to give up")
	return c.nameOptional(cmd)
}

func (c *cli) instanceImport() *cobra.Command {
	var list types.Import
	cmd := c.withJSON(&cobra.Command{
		Use: "import APP FILE", Short: "Add the instances in a CSV file, all or none",
		Long: "Add the instances in a CSV file, all or none. It has a name column, and may have host and channel.\n" +
			"A FILE of - is standard input.",
		Args: cobra.ExactArgs(2), ValidArgsFunction: thenFile(c.completeApps),
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, args []string) error {
			list.File = args[0]
			data, err := c.readInput(list.File, tenantcsv.MaxSize)
			if err != nil {
				return err
			}
			var ignored []string
			if list.Rows, ignored, err = tenantcsv.Parse(list.File, data, app); err != nil {
				return err
			}
			if len(ignored) > 0 {
				c.progress.linef("note: these columns are ignored: %s", join(ignored))
			}
			result, err := node.Import(cmd.Context(), app, list)
			if err != nil {
				return err
			}
			return show(c, result, func() {
				c.out.linef("added %s to %s; %d existed already", human.Count(result.Added, "instance", "instances"), app, result.Unchanged)
			})
		}),
	})
	cmd.Flags().BoolVar(&list.ReuseData, "reuse-data", false, reuseDataUsage)
	return c.nameOptional(cmd)
}
