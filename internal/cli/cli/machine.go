package cli

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/torpor-host/torpor/internal/cli/systemd"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

// machineCommands returns the commands that set a machine up and check it.
func (c *cli) machineCommands() []*cobra.Command {
	return []*cobra.Command{c.install(), c.doctor(), reopenCgroup()}
}

func reopenCgroup() *cobra.Command {
	return &cobra.Command{
		Use: systemd.ReopenCommand, Short: "Let systemd start the service again while its apps run",
		Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			own, err := cgroup.Own()
			if err != nil {
				return err
			}
			return own.Reopen()
		},
	}
}

// namedState returns the state directory that the user has named, or "".
func (c *cli) namedState() (string, error) {
	if dir := cmp.Or(c.stateFlag, os.Getenv("TORPOR_STATE")); dir != "" {
		return filepath.Abs(dir)
	}
	return "", nil
}

// serviceSettings returns the settings that the service would run with, given
// its config file (if any) and the user's changes.
func (c *cli) serviceSettings(config string, changes givenSettings) (node.Config, error) {
	cfg, flags := node.DefaultConfig(), pflag.NewFlagSet("", pflag.ContinueOnError)
	addSettings(flags, &cfg)
	dir := flags.String("state", systemd.StatePath, "")
	err := cmp.Or(changes.setIn(flags), c.applyConfigFile(flags, config))
	cfg.State = statedir.Dir(filepath.Join("/", *dir)) // The service's working directory is /.
	return cfg, err
}
