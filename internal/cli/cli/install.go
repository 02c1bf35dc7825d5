package cli

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/cli/systemd"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/textfile"
	"github.com/torpor-host/torpor/internal/server/node"
)

// installation is what `torpor install` writes.
type installation struct {
	systemd.Unit
	config, unit string // the text of the two files
	settings     node.Config
	swap         int64 // the size of the swap file; zero to leave swap as it is
}

func (c *cli) install() *cobra.Command {
	var machine systemd.Machine
	var onlyPrint, refresh bool
	var swap int64
	var settings givenSettings
	configPath := systemd.ConfigPath
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Run a node as a service of systemd, now and at every boot",
		Long: "Write a config and systemd's units, and enable and start the service. It takes the settings of `torpor serve`.\n\n" +
			"Run it again to change a setting: the rest of the config stays as it is, and a running node is upgraded in place.",
		Example: "  sudo torpor install --http :80 --https :443 --domain apps.example.com",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if refresh {
				return c.refreshUnits(cmd.Context(), machine, settings)
			}
			named, err := c.namedState()
			if err != nil {
				return err
			}
			if named != "" {
				settings = append(settings, &givenSetting{key: "state", texts: []string{named}})
			}
			plan, err := c.planInstallation(cmd.Context(), machine, configPath, settings)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("swap") {
				if err := machine.CheckSwap(swap); err != nil {
					return err
				}
				plan.swap = swap
			}
			if onlyPrint {
				c.printInstallation(plan)
				return nil
			}
			return c.carryOut(cmd.Context(), machine, plan)
		},
	}
	addSettings(cmd.Flags(), new(node.DefaultConfig()))
	settings = recordSettings(cmd.Flags())
	cmd.Flags().StringVar(&configPath, "config", configPath, "the `file` that gets these settings")
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "change nothing; print the unit, with the other files as comments")
	cmd.Flags().BoolVar(&refresh, "refresh", false, "only write the installed service's units afresh, as this version has them")
	cmd.Flags().StringVar(&machine.Root, "root", "", "install in the system image at this `directory`, and start nothing")
	cmd.Flags().Var(sizeFlag(&swap), "swap", "also make a swap file of this size, so that apps can hibernate; their secrets reach it")
	cmd.MarkFlagsMutuallyExclusive("refresh", "swap")
	cmd.MarkFlagsMutuallyExclusive("refresh", "print")
	cmd.MarkFlagsMutuallyExclusive("refresh", "config")
	return cmd
}

func (c *cli) planInstallation(ctx context.Context, machine systemd.Machine, configPath string, changes givenSettings) (plan installation, err error) {
	if plan.Config, err = filepath.Abs(configPath); err != nil {
		return plan, err
	}
	if plan.Binary, err = ownPath(); err != nil {
		return plan, err
	}
	existing := machine.Path(plan.Config)
	if plan.config, err = c.readText(existing); errors.Is(err, fs.ErrNotExist) {
		plan.config, existing = systemd.NewConfig, ""
	} else if err != nil {
		return plan, err
	}
	if plan.settings, err = c.serviceSettings(existing, changes); err != nil {
		return plan, err
	}
	if plan.config, err = changes.applyTo(plan.config); err != nil {
		return plan, err
	}
	plan.State = string(plan.settings.State)
	if err := plan.addSockets(); err != nil {
		return plan, err
	}
	plan.HasSubgroup = machine.AllowsSubgroup(ctx)
	plan.unit, err = plan.Text()
	return plan, err
}

func (plan *installation) addSockets() error {
	err := plan.Listen("http", plan.settings.HTTP)
	if plan.settings.HTTPS != "" {
		err = errors.Join(err, plan.Listen("https", plan.settings.HTTPS))
	}
	if plan.settings.API != node.NoAPI {
		err = errors.Join(err, plan.Listen("api", plan.settings.API))
	}
	return err
}

// refreshUnits rewrites the installed units. It changes neither the config, nor
// whether the service is enabled or running.
func (c *cli) refreshUnits(ctx context.Context, machine systemd.Machine, settings givenSettings) error {
	if slices.ContainsFunc(settings, func(s *givenSetting) bool { return len(s.texts) > 0 }) {
		return fault.Invalid.Errorf("--refresh changes no setting: leave it out")
	}
	if err := machine.Check(); err != nil {
		return err
	}
	config, err := machine.InstalledConfig()
	if err != nil {
		return err
	}
	plan, err := c.planInstallation(ctx, machine, config, nil)
	if err != nil {
		return err
	}
	return c.writeUnits(ctx, machine, plan)
}

func (c *cli) writeUnits(ctx context.Context, machine systemd.Machine, plan installation) error {
	if err := machine.RemoveSockets(ctx, plan.Sockets()); err != nil {
		return err
	}
	for _, file := range append(plan.Sockets(), systemd.File{Path: systemd.UnitPath, Text: plan.unit}) {
		if err := c.writeFile(machine, file); err != nil {
			return err
		}
	}
	return machine.Reread(ctx)
}

func (c *cli) setUpSwap(ctx context.Context, machine systemd.Machine, size int64) error {
	if err := c.writeFile(machine, systemd.SwapUnit); err != nil {
		return err
	}
	if err := machine.Reread(ctx); err != nil {
		return err
	}
	if err := machine.MakeSwap(ctx, size); err != nil {
		return err
	}
	c.progress.linef("%s has %s of swap", machine.Path(systemd.SwapPath), human.Bytes(size))
	c.progress.linef("note: apps' memory is written there as it is, with their secrets and their visitors' data. " +
		"Only root can read the file; encrypt the disk if others might get hold of it")
	return nil
}

func (c *cli) writeFile(machine systemd.Machine, file systemd.File) error {
	err := machine.Write(file.Path, file.Text)
	if err == nil {
		c.progress.linef("wrote %s", machine.Path(file.Path))
	}
	return err
}

func (c *cli) readText(config string) (string, error) {
	data, err := c.readInput(config, maxConfig)
	if err != nil {
		return "", err
	}
	return textfile.Decode(config, data)
}

// printInstallation prints the unit, with the other files as comments, so that
// the output is itself a valid unit.
func (c *cli) printInstallation(plan installation) {
	c.out.linef("%s", strings.TrimSuffix(plan.unit, "\n"))
	files := append(plan.Sockets(), systemd.File{Path: plan.Config, Text: plan.config})
	if plan.swap > 0 {
		files = append(files, systemd.SwapUnit)
	}
	for _, file := range files {
		c.out.linef("\n# %q:\n#", file.Path)
		for line := range strings.Lines(file.Text) {
			c.out.linef("#   %s", strings.TrimRight(line, "\r\n\\"))
		}
	}
}

func (c *cli) carryOut(ctx context.Context, machine systemd.Machine, plan installation) error {
	if err := machine.Check(); err != nil {
		return err
	}
	if machine.Root == "" { // With --root, the files that the settings name are in the image, and cannot be checked.
		if err := plan.settings.CheckSettings(); err != nil {
			return err
		}
	}
	if strings.Contains(plan.Binary, "/go-build") {
		return fault.Invalid.Errorf("`go run` keeps no binary for a service to run: use `go install ./cmd/torpor`, and run that")
	}
	if plan.swap > 0 {
		if err := c.setUpSwap(ctx, machine, plan.swap); err != nil {
			return err
		}
	}
	if err := c.writeFile(machine, systemd.File{Path: plan.Config, Text: plan.config}); err != nil {
		return err
	}
	if err := c.writeUnits(ctx, machine, plan); err != nil {
		return err
	}
	if err := machine.Enable(ctx); err != nil {
		return err
	}
	if machine.Root != "" {
		c.out.linef("torpor will start when the system in %s boots", machine.Root)
		return nil
	}
	if err := systemd.Start(ctx); err != nil {
		return err
	}
	c.out.linef("torpor is running as a service, with its state in %s. `torpor doctor` checks the machine.", plan.State)
	if !systemd.OwnsSockets(ctx, &plan.Unit) {
		c.progress.linef("note: systemd takes over the node's ports at its next start, such as by `systemctl restart torpor`; " +
			"only from then on do connections queue while it is down")
	}
	if plan.State != systemd.StatePath {
		c.progress.linef("note: other commands need that directory as --state or $TORPOR_STATE")
	}
	return nil
}
