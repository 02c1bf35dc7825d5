package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/torpor-host/torpor/internal/cli/doctor"
	"github.com/torpor-host/torpor/internal/cli/systemd"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/store/bucket/s3"
)

// listTimeout is how long `torpor doctor` waits for a node to list its instances.
const listTimeout = time.Minute

func (c *cli) doctor() *cobra.Command {
	cfg, settings := node.DefaultConfig(), pflag.NewFlagSet("", pflag.ContinueOnError)
	var configFile, resolver string
	cmd := c.withJSON(&cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine is fit to be a node",
		Long: "Check cgroups, Landlock, Docker, ports, DNS names, the disk, the bucket, the clock and apps' listeners, and say what to do\n" +
			"about each that is wrong. It changes nothing but for one trial object in the bucket, needs no running node, and exits 1 if a check fails.\n\n" +
			"It goes by the installed config, or --config, and by any of the flags of `torpor serve`.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if configFile == "" {
				if configFile, err = c.installedConfig(); err != nil {
					return err
				}
			}
			if err := c.applyConfigFile(cmd.Flags(), configFile); err != nil {
				return err
			}
			if cfg.State, err = c.stateDir(); err != nil {
				return err
			}
			subject := describeSubject(cmd.Context(), cfg)
			subject.Resolver = resolver
			return c.report(doctor.Examine(cmd.Context(), subject))
		},
	})
	cmd.Flags().StringVar(&configFile, "config", "", "the node's config `file` (default: "+systemd.ConfigPath+")")
	cmd.Flags().Var(addressFlag(&resolver), "resolver", "the DNS server to ask (default: this machine's)")
	addSettings(settings, &cfg)
	settings.VisitAll(func(f *pflag.Flag) { f.Hidden = true })
	cmd.Flags().AddFlagSet(settings)
	return cmd
}

// installedConfig returns the path of the installed service's config, and switches to that service's state
// directory. It returns "" if there is no service, or if the user has named another state directory.
func (c *cli) installedConfig() (string, error) {
	if _, err := os.Stat(systemd.ConfigPath); err != nil {
		return "", nil
	}
	named, err := c.namedState()
	if err != nil {
		return "", err
	}
	installed, err := c.serviceSettings(systemd.ConfigPath, nil)
	if named != "" && named != string(installed.State) {
		return "", nil
	}
	c.stateFlag = string(installed.State)
	return systemd.ConfigPath, err
}

func describeSubject(ctx context.Context, cfg node.Config) doctor.Subject {
	p := doctor.Subject{
		State: string(cfg.State), Refused: cfg.CheckSettings(),
		Domain: cfg.Domain, NoCgroups: cfg.NoCgroups, Proxied: len(cfg.TrustedProxies) > 0,
	}
	if cfg.APIHost != "" {
		p.AddHost(cfg.APIHost)
	}
	for _, port := range cfg.Ports() {
		p.Ports = append(p.Ports, doctor.Port(port))
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	err := client.New(cfg.State).List(ctx, "", func(s types.Status) error {
		p.AddInstance(s.Instance, s.Hosts, s.PublicListeners)
		if s.Incomplete != nil {
			p.AddUncopied(string(s.Instance), "its node has not answered, so no copy is known")
		}
		for _, u := range s.Uncopied {
			p.AddUncopied(u.Name, u.Reason)
		}
		return nil
	})
	p.Running = !errors.Is(err, client.ErrNoNode)
	if p.Running {
		p.Unanswered = err
	}
	describeBucket(ctx, cfg, &p)
	return p
}

// describeBucket asks a running node about the bucket, since the node's credentials are the
// ones that matter. Only if no node runs does it test the bucket itself.
func describeBucket(ctx context.Context, cfg node.Config, p *doctor.Subject) {
	if !p.Running {
		p.Bucket.Asked, p.Bucket.Err = cfg.CheckBucket(ctx)
	} else if r, err := client.New(cfg.State).Recovery(ctx, true); err == nil { // An older node does not have this call.
		p.Recovery = &r
		p.Bucket.Asked = r.Mode != types.RecoveryDrill && s3.IsAddress(r.Bucket)
	}
}

func (c *cli) report(r doctor.Report) error {
	err := show(c, r, func() {
		var rows [][]string
		for _, f := range r.Findings {
			rows = append(rows, []string{string(f.Verdict), f.Check, human.Colourless(f.Detail)})
			if f.Remedy != "" {
				rows = append(rows, []string{"", "", "-> " + human.Colourless(f.Remedy)})
			}
		}
		c.out.table(rows)
	})
	if err == nil && !r.OK {
		return exitStatus(exitFailed)
	}
	return err
}
