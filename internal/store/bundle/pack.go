package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// PackOptions adjusts what [Pack] includes.
type PackOptions struct {
	// Builds leaves out what a build on the node recreates: node_modules and Python virtual environments.
	Builds bool
	// Skip lists directories and files to leave out, however they are spelled
	// and whatever .torporignore says. They need not exist.
	Skip []string
	// Kept lists paths below the directory whose content is data, and is left out
	// whatever .torporignore says. A directory stays, empty.
	Kept []string
	// Published lists the directories that the edge serves. Files that git ignores in them are left out if
	// there is a build, and are otherwise packed. Either way, the bundle records them for [IsUnpublished].
	Published []string
	// Withheld, unless nil, is called with the topmost paths that are packed but unpublished, if there are any.
	Withheld func(paths []string)

	// Dockerfile, unless empty, is the path of the app's Dockerfile. The bundle then has what `docker build` would
	// send, which only .dockerignore and Skip decide. It also has Published and Pages, by the usual rules.
	Dockerfile string
	// Pages lists the single files that the edge serves.
	Pages []string
	// Exposed, unless nil, is called with the topmost paths that are packed only because Docker would send them, if there are any.
	Exposed func(paths []string)

	// All packs even what would be left out by default or by .torporignore. With All, a non-empty
	// Only restricts the bundle to those paths, which are matched as for Kept.
	All  bool
	Only []string

	// Manifest, unless nil, is packed as torpor.toml, in place of any that is there.
	Manifest []byte

	// Progress, unless nil, is called repeatedly with the number of bytes packed.
	Progress func(done, total int64)
}

// Pack writes dir to w as a bundle. It leaves out .git, .env and .env.* files, sockets, pipes and
// devices, and whatever opts and dir's .torporignore name. A negation in .torporignore brings back
// what is left out by default. The top torpor.toml is always packed.
//
// leftOut lists the topmost paths that were left out, with a final slash on directories. A link that leads out
// of dir is refused before anything is written. After any error, the output is not a valid bundle.
func Pack(w io.Writer, dir string, opts PackOptions) (sum Summary, leftOut []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Summary{}, nil, fault.Invalid.Errorf("read the app's directory %s: %w", dir, fstree.Cause(err))
	}
	defer func() { _ = root.Close() }()

	c, err := listContents(root, opts)
	if err != nil {
		return Summary{}, nil, err
	}
	if sum, err = writeBundle(w, c, opts); err != nil {
		return Summary{}, nil, err
	}
	if opts.Withheld != nil && len(c.unpublished) > 0 {
		opts.Withheld(c.unpublished)
	}
	if opts.Exposed != nil && len(c.exposed) > 0 {
		opts.Exposed(c.exposed)
	}
	return sum, c.leftOut, nil
}

func writeBundle(w io.Writer, c *contents, opts PackOptions) (Summary, error) {
	unpublished, err := listUnpublished(c.unpublished)
	if err != nil {
		return Summary{}, err
	}
	rules, err := c.filter.published.saveRules(opts)
	if err != nil {
		return Summary{}, err
	}
	buffered := bufio.NewWriterSize(w, 64<<10)                 // gzip writes a few hundred bytes at a time.
	zipped, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // The level is valid.
	expected := forecastOf(c)
	p := packer{root: c.root, filter: c.filter, archive: tar.NewWriter(zipped), progress: opts.Progress, total: expected.bytes}
	if err := p.archive.WriteHeader(expected.header()); err != nil {
		return Summary{}, fmt.Errorf("begin bundle: %w", err)
	}
	for _, e := range c.entries {
		if err := p.write(e); err != nil {
			return Summary{}, err
		}
	}
	err = errors.Join(p.writeGenerated(manifestFile, opts.Manifest), p.writeGenerated(unpublishedFile, unpublished), p.writeGenerated(gitRulesFile, rules))
	if err != nil {
		return Summary{}, err
	}
	for _, finish := range []func() error{p.archive.Close, zipped.Close, buffered.Flush} {
		if err := finish(); err != nil {
			return Summary{}, fmt.Errorf("finish bundle: %w", err)
		}
	}
	return p.tally.summary(), nil
}

// packer copies entries from a directory to a tar stream.
type packer struct {
	root    *os.Root
	filter  *filter
	archive *tar.Writer
	tally   tally

	progress    func(done, total int64)
	done, total int64
}

// Write adds to the content of the latest file.
func (p *packer) Write(content []byte) (int, error) {
	p.done += int64(len(content))
	if p.progress != nil {
		p.progress(p.done, max(p.done, p.total))
	}
	return p.archive.Write(content)
}

func (p *packer) write(e entry) error {
	if e.kind == directory || e.kind == link {
		p.tally.add(e)
		return p.writeHeader(e)
	}
	file, err := openRegular(p.root.OpenFile, e.path)
	if err != nil {
		return p.filter.unreadable(e.path, err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return p.filter.unreadable(e.path, err)
	}
	e.size, e.modified = info.Size(), info.ModTime()
	if err := p.writeHeader(e); err != nil {
		return err
	}
	if err = p.tally.addFile(e, p, file); errors.Is(err, errShort) {
		return fault.Invalid.Errorf("%q shrank while it was being packed: stop what writes to it, or name it in %s", e.path, p.filter.ignoreFile())
	}
	if err != nil {
		return fmt.Errorf("pack %q: %w", e.path, err)
	}
	return nil
}

// writeGenerated adds a file that is not in the directory, unless text is nil.
func (p *packer) writeGenerated(path string, text []byte) error {
	if text == nil {
		return nil
	}
	e := entry{path: path, kind: plainFile, size: int64(len(text))}
	if err := p.writeHeader(e); err != nil {
		return err
	}
	return p.tally.addFile(e, p, bytes.NewReader(text))
}

func (p *packer) writeHeader(e entry) error {
	if err := p.archive.WriteHeader(headerOf(e)); err != nil {
		return fmt.Errorf("pack %q: %w", e.path, err)
	}
	return nil
}

// openRegular opens a file for reading. It does not wait on a pipe that has
// taken the file's place.
func openRegular(open func(string, int, fs.FileMode) (*os.File, error), path string) (*os.File, error) {
	file, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func (f *filter) unreadable(path string, err error) error {
	return fault.Invalid.Errorf("read %q: %w: make it readable, or name it in %s", path, fstree.Cause(err), f.ignoreFile())
}
