package cli

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

func (c *cli) try() *cobra.Command {
	cfg, idle := node.DefaultConfig(), 30*time.Second
	cmd := &cobra.Command{
		Use:   "try [flags] -- COMMAND...",
		Short: "Run any server under a throwaway node, here and as you",
		Long: "Run any server under a throwaway node: in this directory, as you, with your environment, and on every\n" +
			"host name. $PORT in an argument is replaced. The node's state, $DATA_DIR included, goes when it exits;\n" +
			"--state says where it is made.",
		Example: "  torpor try --idle 10s -- python3 -m http.server '$PORT'",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			m := manifest.Default()
			m.Name = "app"
			m.Command = withPort(args)
			m.Sleep.Idle = manifest.Duration(idle)
			m.Deploy.Settle = 0
			if err := m.Validate(); err != nil {
				return err
			}
			here, err := os.Getwd()
			if err != nil {
				return err
			}
			dir, err := c.throwawayState()
			if err != nil {
				return err
			}
			cfg.State, cfg.InPlace = dir, &workspace.InPlace{Dir: here, Env: os.Environ()}
			err = c.runNode(cfg, func(ctx context.Context, n *node.Node) error { return c.tryOut(ctx, n.Control(), m) })
			return errors.Join(err, fstree.Remove(string(dir)))
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().Var(durationFlag(&idle), "idle", "how long it stays awake after a request")
	cmd.Flags().Var(addressFlag(&cfg.HTTP), "http", "where visitors connect")
	return cmd
}

// throwawayState makes a temporary state directory. If --state names a directory that does not exist, it makes
// that one. Otherwise it makes a new directory inside --state, or among the temporary files.
func (c *cli) throwawayState() (statedir.Dir, error) {
	var parent string
	if c.stateFlag != "" {
		dir, err := c.stateDir()
		if err != nil {
			return "", err
		}
		if err := os.Mkdir(string(dir), 0o700); !errors.Is(err, os.ErrExist) {
			return dir, err
		}
		parent = string(dir)
	}
	dir, err := os.MkdirTemp(parent, "torpor-try-")
	return statedir.Dir(dir), err
}

var portReference = regexp.MustCompile(`\$PORT\b|\$\{PORT\}`)

// withPort returns a command that runs args as they are, except that $PORT in them is expanded.
func withPort(args []string) manifest.Command {
	if !portReference.MatchString(strings.Join(args, " ")) {
		return manifest.Command{Args: args}
	}
	words := []string{"exec"}
	for _, arg := range args {
		literals := portReference.Split(arg, -1)
		for n := range literals {
			literals[n] = manifest.Quote(literals[n])
		}
		words = append(words, strings.Join(literals, `"$PORT"`))
	}
	return manifest.Command{Shell: strings.Join(words, " ")}
}

// tryOut deploys m in place, wakes it, and prints its output until ctx ends.
func (c *cli) tryOut(ctx context.Context, node *control.Control, m *manifest.Manifest) error {
	release, err := node.Deploy.AddRelease(ctx, &catalog.Release{App: m.Name, ID: name.NewID(), Manifest: m})
	if err != nil {
		return err
	}
	promoted, err := node.Deploy.Promote(ctx, m.Name, name.Stable, types.Promotion{Release: release.Release, NoWake: true})
	if err != nil {
		return err
	}
	c.out.linef("%s is at %s, and sleeps after %s without a request", m.Name, *promoted.URL, m.Sleep.Idle)

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		_, err := node.Instances.Do(ctx, m.Name.Default(), types.Wake)
		return err
	})
	both.Go(func() error {
		return node.Status.Logs(ctx, m.Name.Default(), -1, true, func(lines []logs.Line) error {
			for _, line := range lines {
				if line.Source == logs.App {
					c.progress.linef("  | %s", human.Colourless(line.Text))
				}
			}
			return nil
		})
	})
	return both.Wait()
}
