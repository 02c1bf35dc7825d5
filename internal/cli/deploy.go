package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/api/client"
	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/control"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
)

const maxLeftOutListed = 10

// source is an app's directory on the user's side.
type source struct {
	dir      string
	manifest *manifest.Manifest
}

// readSource reads the manifest in dir, which may also name the manifest itself.
func (c *cli) readSource(dir string) (source, error) {
	if filepath.Base(dir) == manifest.File {
		dir = filepath.Dir(dir)
	}
	path := filepath.Join(dir, manifest.File)
	data, err := c.readInput(path, manifest.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return source{}, fault.Invalid.Errorf("there is no %s; the least it needs is two lines:\n"+
			"  name = \"blog\"\n  command = \"./server --port $PORT\"", path)
	} else if err != nil {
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

func (c *cli) deploy() *cobra.Command {
	var promotion control.Promotion
	var detach bool
	channel, timeout := name.Stable, defaultWatchTimeout
	cmd := c.withJSON(&cobra.Command{
		Use: "deploy [DIR]", Short: "Make a release of a directory, and run it",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := c.readSource(dirArg(args))
			if err != nil {
				return err
			}
			node, err := c.client()
			if err != nil {
				return err
			}
			promoted, err := c.shipAndPromote(cmd.Context(), node, s, channel, promotion)
			settled := false
			if err == nil && !detach {
				settled, err = c.watchDeploy(cmd.Context(), node, promoted, timeout)
			}
			if err != nil {
				return err
			}
			return show(c, promoted, func() { c.out.linef("%s", describePromotion(promoted, settled)) })
		},
	})
	f := cmd.Flags()
	f.Var(channelFlag(&channel), "channel", "the channel to point to the release")
	f.Var(durationFlag(&timeout), "timeout", "how long to watch")
	f.BoolVar(&detach, "detach", false, "do not watch")
	f.BoolVar(&promotion.NoWake, "no-wake", false, "if every instance sleeps, wake none to try the release")
	f.BoolVar(&promotion.ReuseData, "reuse-data", false, "give a new default instance the data kept from an earlier one")
	return cmd
}

// watchDeploy watches a promotion, and reports whether its release settled anywhere.
func (c *cli) watchDeploy(ctx context.Context, node *client.Client, p control.Promoted, timeout time.Duration) (bool, error) {
	if err := c.watchAloud(ctx, node, scopeOf(p), timeout); err != nil {
		return false, err
	}
	progress, err := node.Progress(ctx, scopeOf(p))
	if err == nil && p.Trying && progress.Settled < p.Release {
		err = fmt.Errorf("%s %s is installed, but its first run was cancelled before it had settled", p.App, p.Release)
	}
	return progress.Settled >= p.Release, err
}

func describePromotion(p control.Promoted, settled bool) string {
	switch {
	case p.Instances == 0:
		return fmt.Sprintf("%s %s is on channel %s, which no instance follows", p.App, p.Release, p.Channel)
	case !settled:
		return fmt.Sprintf("%s %s is installed, but has not proved itself yet, %s", p.App, p.Release, at(p.URL))
	}
	return fmt.Sprintf("%s %s is deployed %s", p.App, p.Release, at(p.URL))
}

func (c *cli) shipAndPromote(ctx context.Context, node *client.Client, s source, channel name.Channel, p control.Promotion) (control.Promoted, error) {
	release, err := c.ship(ctx, node, s, channel)
	if err != nil {
		return control.Promoted{}, err
	}
	c.progress.linef("%s: made %s (%s, %s)", release.App, release.Release,
		human.Count(release.Files, "file", "files"), humanize.IBytes(uint64(release.Bytes)))
	p.Release = release.Release
	promoted, err := node.Promote(ctx, release.App, channel, p)
	if promoted.Notice != "" {
		c.progress.linef("note: %s", promoted.Notice)
	}
	return promoted, err
}

// ship packs a directory and uploads it as it goes.
func (c *cli) ship(ctx context.Context, node *client.Client, s source, channel name.Channel) (control.Release, error) {
	app := s.manifest.Name
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		_, leftOut, err := c.pack(w, s)
		if err == nil {
			c.reportPacked(s.manifest, leftOut)
		}
		packed <- err
		w.CloseWithError(err)
	}()
	release, err := node.Ship(ctx, control.Shipment{App: app, Channel: channel, Bundle: r, Output: func(lines []string) {
		c.progress.linef("  | %s", plain(strings.Join(lines, "\n  | ")))
	}})
	_ = r.Close() // It never fails, and ends the packing if the node has stopped reading.
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return release, packErr
	}
	return release, err
}

func (c *cli) reportPacked(m *manifest.Manifest, leftOut []string) {
	if more := len(leftOut) - maxLeftOutListed; more > 0 {
		leftOut = append(leftOut[:maxLeftOutListed], fmt.Sprintf("and %d more", more))
	}
	if len(leftOut) > 0 {
		c.progress.linef("%s: left out %s", m.Name, join(leftOut))
	}
	if !m.Build.IsZero() {
		c.progress.linef("%s: building with `%s`; the first build is the slowest", m.Name, m.Build)
	}
}

func (c *cli) pack(w io.Writer, s source) (bundle.Summary, []string, error) {
	dir, err := c.stateDir() // It holds the node's keys, and may be inside the app's directory.
	if err != nil {
		return bundle.Summary{}, nil, err
	}
	return bundle.Pack(w, s.dir, bundle.PackOptions{Builds: !s.manifest.Build.IsZero(), Skip: []string{string(dir)}})
}

func (c *cli) releases() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "releases APP", Short: "List an app's releases",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeApps,
		RunE: calling(c, name.ParseApp, func(cmd *cobra.Command, node *client.Client, app name.App, _ []string) error {
			releases, err := node.Releases(cmd.Context(), app)
			if err != nil {
				return err
			}
			return show(c, releases, func() {
				rows := [][]string{{"RELEASE", "CREATED", "SIZE", "DIGEST", "CHANNELS"}}
				for _, r := range releases {
					rows = append(rows, []string{
						r.Release.String(), r.Created.Local().Format(time.DateTime), humanize.IBytes(uint64(r.Bytes)),
						fmt.Sprintf("%.19s", r.Digest), join(r.Channels),
					})
				}
				c.out.table(rows)
			})
		}),
	})
}
