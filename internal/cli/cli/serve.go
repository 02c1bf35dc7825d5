package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

func (c *cli) serve() *cobra.Command {
	cfg := node.DefaultConfig()
	var configFile string
	cmd := &cobra.Command{
		Use:   "serve [DIR...]",
		Short: "Run a node in the foreground, and deploy the directories given",
		Long: "Run a node in the foreground, and deploy the directories given, unless they are unchanged.\n\n" +
			"SIGINT or SIGTERM drains and stops every app; a second one kills them.\n" +
			"SIGHUP hands over to the binary and the config that are now on disk, as `torpor upgrade` does.\n" +
			"SIGUSR2 ends the node and leaves its apps running, for the next node to adopt.",
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, dirs []string) (err error) {
			if err := findPredecessor(&cfg); err != nil {
				return err
			}
			switch before := cfg.Predecessor; {
			case before != nil && (before.Offer.Failed != "" || configFile == "-"):
				cfg.Text = before.Offer.Config
			default:
				cfg.Text, err = c.readConfig(configFile)
			}
			if err = cmp.Or(err, applyConfig(cmd.Flags(), configFile, cfg.Text)); err != nil {
				return err
			}
			if err := c.usePassed(&cfg, cmd.Flags()); err != nil {
				return err
			}
			if cfg.Predecessor != nil {
				dirs = nil // The first process deployed them.
			}
			if cfg.State, err = c.stateDir(); err != nil {
				return err
			}
			cfg.DeployPush = pushDeployer(cfg.State)
			cfg.AppPath = cmp.Or(cfg.AppPath, os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")
			sources := make([]source, len(dirs))
			for n, dir := range dirs {
				if sources[n], err = c.readSource(dir); err != nil {
					return err
				}
			}
			return c.runNode(cfg, func(ctx context.Context, _ *node.Node) error {
				c.deployAll(ctx, client.New(cfg.State), sources)
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&configFile, "config", "", "a TOML `file` of these settings, which the flags override")
	addSettings(cmd.Flags(), &cfg)
	return cmd
}

// usePassed takes the listeners that the service manager gave to this process
// or, in an upgrade, to its predecessor.
func (c *cli) usePassed(cfg *node.Config, settings *pflag.FlagSet) error {
	passed, err := upgrade.TakePassed()
	if err != nil {
		return err
	}
	if cfg.Predecessor != nil {
		passed = cfg.Predecessor.Offer.Passed
	}
	unused, err := cfg.UsePassed(passed, settings.Changed)
	for _, why := range unused {
		c.progress.linef("note: %s", why)
	}
	return err
}

func addSettings(f *pflag.FlagSet, cfg *node.Config) {
	f.SortFlags = false
	addEdgeSettings(f, &cfg.EdgeConfig)
	f.Var(apiFlag(&cfg.API), "api", "the address on which the API takes calls with tokens, or off")
	addRuntimeSettings(f, &cfg.RuntimeConfig)
	f.StringVar(&cfg.Bucket, "bucket", "", "where replicated data and the node's own state go: a directory, or s3://BUCKET/PREFIX (default: a directory in the state)")
	addClusterSettings(f, &cfg.ClusterConfig)
	// The URL is validated later, because a flag's error would quote any secret in it.
	f.StringVar(&cfg.Webhook.URL, "webhook", "", "post halts, instances that are down, failed ticks and replication errors to this `URL`")
	f.Var(fileFlag(&cfg.Webhook.SecretFile), "webhook-secret-file", "the file with the secret that signs webhooks")
	f.Var(initialSettingFlag{&cfg.InitialSettings}, "initial-setting", "a default for every app, if the state is new; later, use 'torpor config set --node'")
	f.Var(sizeFlag(&cfg.MemoryBudget), "memory-budget", "have idle instances hibernate or sleep early, to keep apps within this much memory")
	f.Var(countFlag(&cfg.MaxStarts), "max-starts", "how many instances may be starting at once")
	f.Var(countFlag(&cfg.TimerWakes), "timer-wakes", "how many instances timers may wake at once")
	f.Var(durationFlag(&cfg.BuildTimeout), "build-timeout", "how long a build may take")
	f.Var(countFlag(&cfg.KeepReleases), "keep-releases", "how many of each app's newest releases are kept, besides those in use")
	f.Var(countFlag(&cfg.MaxWaiting), "max-waiting", "limit on waiting requests")
	f.Var(countFlag(&cfg.MaxWaitingInstance), "max-waiting-instance", "limit on one instance's waiting requests")
	f.Var(sizeFlag(&cfg.Bundle.Bytes), "max-bundle", "limit on an unpacked bundle")
	f.Var(countFlag(&cfg.Bundle.Files), "max-bundle-files", "limit on a bundle's files")
	f.Var(sizeFlag(&cfg.Logs.Node), "max-logs", "limit on all logs")
	f.Var(sizeFlag(&cfg.Logs.Instance), "max-logs-instance", "limit on one instance's log")
	f.Var(countFlag(&cfg.Events.Count), "max-events", "limit on the events that are kept")
	f.Var(durationFlag(&cfg.Events.Age), "max-event-age", "how long events are kept")
}

func apiFlag(value *string) parsed[string] {
	flag := addressFlag(value)
	parseAddress := flag.parse
	flag.parse = func(text string) (string, error) {
		if text == node.NoAPI {
			return text, nil
		}
		return parseAddress(text)
	}
	return flag
}

// deployAll deploys each source that has changed. It reports a failure and
// carries on, since the node may have other apps to serve.
func (c *cli) deployAll(ctx context.Context, node *client.Client, sources []source) {
	var watches sync.WaitGroup
	defer watches.Wait()
	report := func(s source, err error) {
		if err != nil && ctx.Err() == nil {
			c.progress.linef("torpor: deploy %s: %v", s.dir, err)
		}
	}
	for _, s := range sources {
		if status, unchanged := c.installed(ctx, node, s); unchanged {
			c.out.linef("%s %s is %s", s.manifest.Name, status.Installed, at(status.URL))
			continue
		}
		promoted, err := c.shipAndPromote(ctx, node, s, deployment{channel: name.Stable})
		report(s, err)
		if err != nil {
			continue
		}
		c.out.linef("%s %s is %s", promoted.App, promoted.Release, at(promoted.URL))
		if promoted.Notice != "" {
			c.progress.linef("note: %s", promoted.Notice)
		}
		watches.Go(func() {
			last, err := c.watch(ctx, node, scopeOf(promoted, ""), func(types.Progress) {})
			report(s, err)
			if last.Warning != "" {
				c.progress.linef("warning: %s", last.Warning)
			}
		})
	}
}

// installed returns the default instance's status, and reports whether that
// instance already has s as it is now.
func (c *cli) installed(ctx context.Context, node *client.Client, s source) (types.Status, bool) {
	status, err := node.Status(ctx, s.manifest.Name.Default())
	if err != nil || status.Failure != nil && status.Good == 0 {
		return status, false
	}
	releases, _ := node.Releases(ctx, s.manifest.Name) // If any of these three calls fails, the deploy fails too, and says why.
	opts, _ := c.packOptions(s)
	summary, _, _ := bundle.Pack(io.Discard, s.dir, opts)
	return status, slices.ContainsFunc(releases, func(r types.Release) bool {
		return r.Release == status.Installed && r.Digest == summary.Digest
	})
}
