package cli

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/commit"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/git"
)

// source is an app's directory on the user's machine.
type source struct {
	dir      string
	manifest *manifest.Manifest
	swap     manifest.Swap // from --swap
	seed     string        // from --seed

	generated []byte         // unless nil, the manifest to ship in place of the directory's own
	pushed    *commit.Commit // nil unless the directory has the files of a git push
}

// commit returns the commit that the directory's files come from, or nil.
func (s source) commit(ctx context.Context) *commit.Commit {
	if s.pushed != nil {
		return s.pushed
	}
	return git.CommitOf(ctx, s.dir)
}

// readSource reads the manifest in dir. dir may also be the path of the manifest itself.
func (c *cli) readSource(dir string) (source, error) {
	if filepath.Base(dir) == manifest.File {
		dir = filepath.Dir(dir)
	}
	path := filepath.Join(dir, manifest.File)
	data, err := c.readInput(path, manifest.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return source{}, fault.Invalid.Errorf("there is no %s; `torpor init` writes one, and the least it needs is two lines:\n"+
			"  name = \"blog\"\n  command = \"./server --port $PORT\"", path)
	}
	if err != nil {
		return source{}, err
	}
	m, err := manifest.Parse(path, data)
	if err == nil {
		c.warn(m.Warnings())
	}
	return source{dir: dir, manifest: m}, err
}

func dirArg(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

func (c *cli) check() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "check [DIR]", Short: "Validate an app's torpor.toml",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeDirs,
		RunE: func(_ *cobra.Command, args []string) error {
			s, err := c.readSource(dirArg(args))
			if err != nil {
				return err
			}
			return show(c, s.manifest, func() {
				c.out.linef("%s is valid, for the app %s", filepath.Join(s.dir, manifest.File), s.manifest.Name)
			})
		},
	})
}

func (c *cli) ship() *cobra.Command {
	cmd := c.withJSON(&cobra.Command{
		Use: "ship [DIR]", Short: "Make a release of a directory and print its name, changing nothing that serves",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeDirs,
	})
	cmd.RunE = c.shipping(cmd, func(ctx context.Context, node *client.Client, s source) error {
		release, err := c.upload(ctx, node, s, types.Shipment{Commit: s.commit(ctx)})
		if err != nil {
			return err
		}
		return show(c, release, func() { c.out.linef("%s", release.Release) })
	})
	return cmd
}

func (c *cli) deploy() *cobra.Command {
	d, seed := deployment{ttl: types.DefaultTTL}, ""
	cmd := c.withJSON(&cobra.Command{
		Use: "deploy [DIR]", Short: "Ship a directory, promote the release, and watch instances take it",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeDirs,
	})
	f, flags := newFollowing(cmd).withChannel(cmd, &d.NoWake), cmd.Flags()
	flags.BoolVar(&d.ReuseData, "reuse-data", false, "give a new default instance the data kept from an earlier one")
	flags.BoolVar(&d.Eager, "eager", false, eagerUsage)
	flags.StringVar(&seed, "seed", "", "fill an empty data directory from this `directory`; from the app's own directory, only the data.keep paths are taken")
	flags.StringVar(&d.preview, "preview", "", "make or update the preview APP/`NAME`, and change nothing else")
	flags.Var(durationFlag(&d.ttl), "ttl", "how long the preview lasts after this deploy")
	cmd.MarkFlagsMutuallyExclusive("eager", "no-wake")
	var rehearse bool
	addRehearseFlag(cmd, &rehearse, "preview", "seed")
	cmd.RunE = c.shipping(cmd, func(ctx context.Context, node *client.Client, s source) error {
		switch {
		case d.preview == "" && (flags.Changed("preview") || flags.Changed("ttl")):
			return fault.Invalid.Errorf("give the preview a name, as in --preview pr-42; nothing was deployed")
		case d.preview != "" && (flags.Changed("channel") || d.ReuseData):
			return fault.Invalid.Errorf("a preview has a channel and data of its own: leave out --channel and --reuse-data")
		case rehearse:
			return c.shipAndRehearse(ctx, node, s, f.channel)
		}
		s.seed, d.channel = seed, f.channel
		f.eager = d.Eager
		promoted, err := c.shipAndPromote(ctx, node, s, d)
		if err != nil {
			return err
		}
		return c.follow(ctx, node, promoted, f)
	})
	return cmd
}

// shipping makes the RunE of a command that ships the directory named by its
// argument, and adds the --swap flag.
func (c *cli) shipping(cmd *cobra.Command, run func(context.Context, *client.Client, source) error) func(*cobra.Command, []string) error {
	var swap manifest.Swap
	cmd.Flags().Var(swapFlag(&swap), "swap", "overlap, hold or auto, in place of the manifest's deploy.swap for this release")
	return func(cmd *cobra.Command, args []string) error {
		s, err := c.readSource(dirArg(args))
		if err != nil {
			return err
		}
		node, err := c.client()
		if err != nil {
			return err
		}
		s.swap = swap
		return run(cmd.Context(), node, s)
	}
}

// deployment says where to promote a release once it has been shipped.
type deployment struct {
	types.Promotion
	channel name.Channel
	preview string // the part of the preview's name after APP/
	ttl     time.Duration
}

func (c *cli) shipAndPromote(ctx context.Context, node *client.Client, s source, d deployment) (none types.Promoted, err error) {
	target, to := s.manifest.Name.Default(), types.Shipment{Channel: d.channel}
	if d.preview != "" {
		if target, err = s.manifest.Name.Instance(d.preview); err != nil {
			return none, err
		}
		to = types.Shipment{Preview: target}
	}
	if err := s.checkSeed(); err != nil {
		return none, err
	}
	to.Commit = s.commit(ctx)
	release, err := c.upload(ctx, node, s, to)
	if err != nil {
		return none, err
	}
	d.Release, d.IfNewest = release.Release, true
	if s.seed != "" {
		seed, err := c.uploadSeed(ctx, node, s, target)
		d.Seed = seed.ID
		if err != nil {
			return none, err
		}
	}
	if d.preview != "" {
		return node.Preview(ctx, target, types.Preview{Promotion: d.Promotion, TTL: manifest.Duration(d.ttl)})
	}
	return node.Promote(ctx, release.App, d.channel, d.Promotion)
}
