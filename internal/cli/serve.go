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

	"github.com/torpor-host/torpor/internal/api/client"
	"github.com/torpor-host/torpor/internal/control"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/node"
)

func (c *cli) serve() *cobra.Command {
	cfg := node.DefaultConfig()
	var configFile string
	cmd := &cobra.Command{
		Use:   "serve [DIR...]",
		Short: "Run a node in the foreground, and deploy the directories given",
		Long: "Run a node in the foreground, and deploy the directories given, unless they are unchanged.\n\n" +
			"SIGINT or SIGTERM drains and stops every app; a second one kills them.",
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, dirs []string) (err error) {
			if err := c.applyConfigFile(cmd.Flags(), configFile); err != nil {
				return err
			}
			if cfg.State, err = c.stateDir(); err != nil {
				return err
			}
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

func addSettings(f *pflag.FlagSet, cfg *node.Config) {
	f.SortFlags = false
	f.Var(addressFlag(&cfg.HTTP), "http", "where visitors connect")
	f.Var(domainFlag(&cfg.Domain), "domain", "apps get the host APP.DOMAIN")
	f.StringVar(&cfg.AppPath, "app-path", "", "apps' `PATH` (default: the node's)")
	f.BoolVar(&cfg.RunAsSelf, "run-as-self", false, "as root, run apps as root and not each as a user of its own")
	f.BoolVar(&cfg.NoCgroups, "no-cgroups", false, "track apps' processes by session even where cgroups would work")
	f.Var(countFlag(&cfg.TimerWakes), "timer-wakes", "how many instances timers may wake at once")
	f.Var(durationFlag(&cfg.BuildTimeout), "build-timeout", "how long a build may take")
	f.Var(sizeFlag(&cfg.MaxHeader), "max-header", "limit on a request's headers")
	f.Var(durationFlag(&cfg.HeaderTimeout), "header-timeout", "how long a request's headers may take")
	f.Var(countFlag(&cfg.MaxWaiting), "max-waiting", "limit on waiting requests")
	f.Var(countFlag(&cfg.MaxWaitingInstance), "max-waiting-instance", "limit on one instance's waiting requests")
	f.Var(sizeFlag(&cfg.Bundle.Bytes), "max-bundle", "limit on an unpacked bundle")
	f.Var(countFlag(&cfg.Bundle.Files), "max-bundle-files", "limit on a bundle's files")
	f.Var(sizeFlag(&cfg.Logs.Node), "max-logs", "limit on all logs")
	f.Var(sizeFlag(&cfg.Logs.Instance), "max-logs-instance", "limit on one instance's log")
	f.Var(countFlag(&cfg.Events.Count), "max-events", "limit on the events that are kept")
	f.Var(durationFlag(&cfg.Events.Age), "max-event-age", "how long events are kept")
}

// deployAll deploys what has changed. A failure is reported and the node goes
// on, since it may have other apps to serve.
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
		promoted, err := c.shipAndPromote(ctx, node, s, name.Stable, control.Promotion{})
		if report(s, err); err != nil {
			continue
		}
		c.out.linef("%s %s is %s", promoted.App, promoted.Release, at(promoted.URL))
		watches.Go(func() { report(s, c.watch(ctx, node, scopeOf(promoted), func(string) {})) })
	}
}

// installed returns the default instance's status, if it has s as it is now.
func (c *cli) installed(ctx context.Context, node *client.Client, s source) (control.Status, bool) {
	status, err := node.Status(ctx, s.manifest.Name.Default())
	if err != nil || status.Failure != nil {
		return status, false
	}
	releases, _ := node.Releases(ctx, s.manifest.Name) // If these fail, so will the deploy, and say why.
	summary, _, _ := c.pack(io.Discard, s)
	return status, slices.ContainsFunc(releases, func(r control.Release) bool {
		return r.Release == status.Installed && r.Digest == summary.Digest
	})
}
