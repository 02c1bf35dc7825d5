package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
)

// Limits bounds what a bundle unpacks to. Zero allows nothing.
type Limits struct {
	// Bytes bounds the total size of regular files.
	Bytes int64
	// Files bounds the number of files, directories and links.
	Files int
}

// Unpack writes the bundle in r to dir, which must exist and be empty. It also accepts an ordinary gzipped tar
// of a directory. Files get mode 0644 or 0755, and nothing is synced: see [fstree.Seal].
//
// A defect in the bundle is a [fault.Invalid] error, and a failure to write is not. After
// any error the caller must remove dir, without following any link in it.
func Unpack(r io.Reader, dir string, limits Limits) (Summary, error) {
	u := unpacker{limits: limits}
	err := u.run(r, dir, func(entry) {}, func() error {
		if err := u.layout.checkLinks(); err != nil {
			return err
		}
		return u.dateDirectories()
	})
	if err != nil {
		return Summary{}, err
	}
	return u.tally.summary(), nil
}

// unpacker copies entries from a stream to a directory.
type unpacker struct {
	root   *os.Root
	stream *stream
	limits Limits
	layout layout
	tally  tally
}

// run unpacks r into dir. It calls added after creating each entry, and finish
// once the whole stream has been verified.
func (u *unpacker) run(r io.Reader, dir string, added func(entry), finish func() error) (err error) {
	if u.root, err = os.OpenRoot(dir); err != nil {
		return fmt.Errorf("unpack bundle: %w", err)
	}
	defer func() { _ = u.root.Close() }()
	if u.stream, err = openStream(r, u.limits); err != nil {
		return err
	}
	for {
		e, err := u.stream.next()
		if errors.Is(err, io.EOF) {
			return finish()
		}
		if err != nil {
			return err
		}
		if err := u.add(e); err != nil {
			return err
		}
		added(e)
	}
}

func (u *unpacker) add(e entry) error {
	added, err := u.layout.add(e)
	switch {
	case err != nil:
		return err
	case len(u.layout.nodes) > u.limits.Files:
		return fault.Invalid.Errorf("the bundle passes the limit of %d files, directories and links", u.limits.Files)
	case e.size > u.limits.Bytes-u.tally.bytes:
		return fault.Invalid.Errorf("the bundle passes the limit of %s unpacked, at %q", human.Bytes(u.limits.Bytes), e.path)
	}
	for _, e := range added {
		switch err := u.create(e); {
		case errors.Is(err, fs.ErrExist):
			return fault.Invalid.Errorf("%q has a name that the node's filesystem cannot tell from another in the bundle", e.path)
		case fault.KindOf(err) == fault.Invalid:
			return err
		case err != nil:
			return fmt.Errorf("unpack %q: %w", e.path, err)
		}
	}
	return nil
}

// create creates an entry. It fails if the path exists, so it never writes through a link.
func (u *unpacker) create(e entry) error {
	switch e.kind {
	case link:
		u.tally.add(e)
		return u.root.Symlink(e.target, e.path)
	case directory:
		u.tally.add(e)
		if err := u.root.Mkdir(e.path, e.kind.perm()); err != nil {
			return err
		}
		return u.root.Chmod(e.path, e.kind.perm()) // This overrides the umask.
	default:
		return u.createFile(e)
	}
}

func (u *unpacker) createFile(e entry) error {
	file, err := u.root.OpenFile(e.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.kind.perm())
	if err != nil {
		return err
	}
	if err = file.Chmod(e.kind.perm()); err == nil {
		err = u.tally.addFile(e, file, u.stream)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return u.root.Chtimes(e.path, time.Time{}, e.modified)
}

// dateDirectories sets the directories' modification times. It must come last,
// because creating an entry changes its directory's time.
func (u *unpacker) dateDirectories() error {
	for _, n := range u.layout.nodes {
		if n.kind != directory || n.implied {
			continue
		}
		if err := u.root.Chtimes(n.path(), time.Time{}, n.modified); err != nil {
			return fmt.Errorf("unpack %q: %w", n.path(), err)
		}
	}
	return nil
}
