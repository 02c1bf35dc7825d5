package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

const (
	maxLeftOutListed = 10
	// An upload's progress is redrawn often on a terminal, and logged seldom elsewhere.
	redrawEvery = 100 * time.Millisecond
	logEvery    = 5 * time.Second
)

// upload packs a directory, and has the node make a release of it. to names the
// channel or preview that the release is meant for.
func (c *cli) upload(ctx context.Context, node *client.Client, s source, to types.Shipment) (release types.Release, err error) {
	opts, err := c.packOptions(s)
	if err != nil {
		return release, err
	}
	var summary bundle.Summary // set before the stream ends
	to.App = s.manifest.Name
	to.Swap = s.swap
	to.Digest = func() string { return summary.Digest }
	to.Output = func(lines []string) { c.progress.linef("  | %s", human.Colourless(strings.Join(lines, "\n  | "))) }
	err = pipe(func(w io.Writer) (err error) {
		var leftOut, withheld, exposed []string
		opts.Exposed = func(paths []string) { exposed = paths }
		opts.Withheld = func(paths []string) { withheld = paths }
		if summary, leftOut, err = c.packAloud(w, s.manifest.Name, s.dir, opts); err == nil {
			c.reportPacked(s.manifest, leftOut, withheld, exposed)
		}
		return err
	}, func(r io.Reader) (err error) {
		to.Bundle = r
		release, err = node.Ship(ctx, to)
		return err
	})
	if err == nil {
		c.progress.linef("%s: made %s (%s, %s)", release.App, release.Release,
			human.Count(release.Files, "file", "files"), human.Bytes(release.Bytes))
		c.warn(release.Warnings)
	}
	return release, err
}

// uploadSeed uploads the files that will fill an instance's data directory. That is the whole seed
// directory or, if the seed is the app's own directory, its data.keep paths.
func (c *cli) uploadSeed(ctx context.Context, node *client.Client, s source, n name.Instance) (seed types.Seed, err error) {
	opts, err := c.packOptions(s)
	if err != nil {
		return seed, err
	}
	opts = bundle.PackOptions{All: true, Skip: opts.Skip[:1]}
	if s.seedsFromItself() {
		opts.Only = keptPaths(s.manifest)
	}
	err = pipe(func(w io.Writer) error {
		summary, _, err := c.packAloud(w, n.App(), s.seed, opts)
		if err == nil {
			c.progress.linef("%s: seeding with %s (%s)", n, human.Count(summary.Files, "file", "files"), human.Bytes(summary.Bytes))
		}
		return err
	}, func(r io.Reader) (err error) {
		seed, err = node.AddSeed(ctx, n, r)
		return err
	})
	return seed, err
}

func (s source) seedsFromItself() bool {
	app, _ := os.Stat(s.dir) // After an error SameFile returns false.
	seed, _ := os.Stat(s.seed)
	return os.SameFile(app, seed)
}

func (s source) checkSeed() error {
	switch info, err := os.Stat(s.seed); {
	case s.seed == "":
	case err != nil:
		return fault.Invalid.Errorf("--seed: %w", err)
	case !info.IsDir():
		return fault.Invalid.Errorf("--seed: %s is not a directory: give a directory with the files that the instance should have", s.seed)
	case s.seedsFromItself() && len(s.manifest.Data.Keep) == 0:
		return fault.Invalid.Errorf("--seed: %s is the app's own directory, from which a seed takes only the paths in data.keep, and the manifest lists none", s.seed)
	}
	return nil
}

// pipe runs pack and send concurrently, with send reading what pack writes.
func pipe(pack func(io.Writer) error, send func(io.Reader) error) error {
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(w)
		packed <- err
		w.CloseWithError(err)
	}()
	err := send(r)
	_ = r.Close() // This makes pack return if the node has stopped reading.
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return packErr
	}
	return err
}

// packOptions returns how to pack a source. The first path to skip is the node's state
// directory, which holds its keys and may be inside the app's directory.
func (c *cli) packOptions(s source) (bundle.PackOptions, error) {
	state, err := c.stateDir()
	opts := bundle.PackOptions{Builds: !s.manifest.Build.IsZero(), Kept: keptPaths(s.manifest), Skip: []string{string(state)}}
	opts.Manifest = s.generated
	for _, rule := range s.manifest.Statics {
		opts.Published = append(opts.Published, rule.Dir.Path())
	}
	opts.Dockerfile = s.manifest.Dockerfile.Path()
	for _, page := range []manifest.Place{s.manifest.Pages.Waking, s.manifest.Pages.Error, s.manifest.Pages.Refused} {
		if page != "" {
			opts.Pages = append(opts.Pages, page.Path())
		}
	}
	if s.seed != "" && !s.seedsFromItself() {
		opts.Skip = append(opts.Skip, s.seed)
	}
	return opts, err
}

func keptPaths(m *manifest.Manifest) (paths []string) {
	for _, keep := range m.Data.Keep {
		paths = append(paths, keep.Path())
	}
	return paths
}

// packAloud packs a directory, and shows its progress if that takes a while.
func (c *cli) packAloud(w io.Writer, app name.App, dir string, opts bundle.PackOptions) (bundle.Summary, []string, error) {
	progress, erase := c.uploadProgress(app)
	defer erase()
	opts.Progress = progress
	return bundle.Pack(w, dir, opts)
}

// uploadProgress returns a function that shows an upload's progress, and a function that erases it.
func (c *cli) uploadProgress(app name.App) (progress func(done, total int64), erase func()) {
	board, shown := newBoard(c.progress), time.Now()
	return func(done, total int64) {
		live := board.width > 0
		if since := time.Since(shown); since < redrawEvery || !live && since < logEvery {
			return
		}
		shown = time.Now()
		line := fmt.Sprintf("%s: uploaded %s of %s", app, human.Bytes(done), human.Bytes(total))
		board.erase()
		if live {
			board.draw([]string{line}, 1)
		} else {
			c.progress.linef("%s", line)
		}
	}, board.erase
}

// listPaths joins the first few paths, and counts the rest.
func listPaths(paths []string) string {
	if more := len(paths) - maxLeftOutListed; more > 0 {
		paths = append(paths[:maxLeftOutListed], fmt.Sprintf("and %d more", more))
	}
	return join(paths)
}

func (c *cli) reportPacked(m *manifest.Manifest, leftOut, withheld, exposed []string) {
	if len(leftOut) > 0 {
		c.progress.linef("%s: left out %s", m.Name, listPaths(leftOut))
	}
	if len(withheld) > 0 {
		c.progress.linef("%s: not publishing what git ignores: %s", m.Name, listPaths(withheld))
	}
	if len(exposed) > 0 {
		c.progress.linef("%s: as with `docker build`, the Dockerfile can copy %s into the image; .dockerignore leaves files out", m.Name, listPaths(exposed))
	}
	if !m.Build.IsZero() {
		with := fmt.Sprintf(" with `%s`", m.Build)
		if strings.Contains(with, "\n") {
			with = ""
		}
		c.progress.linef("%s: building%s; the first build is the slowest", m.Name, with)
	}
}
