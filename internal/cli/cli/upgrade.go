package cli

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/server/upgrade"
)

func (c *cli) upgrade() *cobra.Command {
	timeout, force := node.DefaultUpgradeTimeout, false
	cmd := c.withJSON(&cobra.Command{
		Use: "upgrade", Short: "Hand the node over to the binary and the config that are now on disk",
		Long: "Hand the node over to the binary and the config that are now on disk. No request fails and no app restarts.\n" +
			"If the new process does not pass its own check, the old one keeps serving.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			running, err := c.client()
			if err != nil {
				return err
			}
			done, err := running.Upgrade(cmd.Context(), types.Upgrade{Timeout: manifest.Duration(timeout), Force: force})
			if err != nil {
				return err
			}
			return show(c, done, func() {
				c.out.linef("torpor %s has taken over from %s, as process %d", done.Version, done.From, done.PID)
			})
		},
	})
	cmd.Flags().Var(durationFlag(&timeout), "timeout", "how long to wait for the new binary, and for builds, execs and other commands under way")
	cmd.Flags().BoolVar(&force, "force", false, "end the commands that are under way")
	return cmd
}

// findPredecessor sets the process that this one is to replace, if any, and the
// path at which the next upgrade finds its binary.
func findPredecessor(cfg *node.Config) (err error) {
	cfg.Predecessor, err = upgrade.Inherited()
	if cfg.Predecessor != nil {
		cfg.Binary = cfg.Predecessor.Offer.Binary
	} else if err == nil {
		cfg.Binary, err = ownPath()
	}
	return err
}

// ownPath returns the path by which this binary was run. It does not resolve links,
// because repointing a link is one way to install a new version.
func ownPath() (string, error) {
	resolved, err := os.Executable()
	if err != nil {
		return "", err
	}
	if given, err := exec.LookPath(os.Args[0]); err == nil && isSameFile(given, resolved) {
		return filepath.Abs(given)
	}
	return resolved, nil
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
