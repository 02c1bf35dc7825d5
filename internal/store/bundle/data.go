package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// A data archive is a gzipped tar of an instance's data. Unlike a bundle, it
// keeps modes, and allows links that lead anywhere.

// ownersComment, on an archive's top directory, says that the files' owners must be
// kept. In any other tar, the owners only show who packed it.
const ownersComment = "torpor: the owners are part of the data"

// attributes is what an archive says of a file besides its content.
type attributes struct {
	Path     []byte       `json:"path"` // bytes, because a path need not be UTF-8
	Mode     fs.FileMode  `json:"mode"`
	Owner    fstree.Owner `json:"owner"`
	modified time.Time
}

// attributesOf returns a header's attributes, without the bits that would let a program run as its owner.
func attributesOf(h *tar.Header) attributes {
	mode := h.FileInfo().Mode()
	if mode.IsDir() {
		mode &^= fs.ModeSetuid
	} else {
		mode &= fs.ModeType | fs.ModePerm
	}
	return attributes{Path: []byte(path.Clean(h.Name)), Mode: mode, Owner: fstree.Owner{UID: h.Uid, GID: h.Gid}, modified: h.ModTime}
}

func hasOwners(top *tar.Header) bool { return top != nil && top.PAXRecords["comment"] == ownersComment }

// applyAll sets attributes, deepest paths first, so that a directory changes after its contents.
func applyAll(root *os.Root, all []attributes, owners bool) error {
	slices.SortFunc(all, func(a, b attributes) int { return bytes.Count(b.Path, []byte("/")) - bytes.Count(a.Path, []byte("/")) })
	for _, a := range all {
		at := string(a.Path)
		if owners {
			if err := root.Lchown(at, a.Owner.UID, a.Owner.GID); err != nil {
				return err
			}
		}
		if a.Mode.Type() == fs.ModeSymlink {
			continue
		}
		if err := errors.Join(root.Chtimes(at, a.modified, a.modified), root.Chmod(at, a.Mode)); err != nil {
			return err
		}
	}
	return nil
}

// UnpackData is [Unpack] for a data archive. If owners is set, which requires root, the files get the
// owners that [Archive] recorded, if it recorded any. The result says whether they did.
func UnpackData(r io.Reader, dir string, limits Limits, owners bool) (owned bool, _ error) {
	u := unpacker{limits: limits}
	var all []attributes
	err := u.run(r, dir, func(entry) { all = append(all, attributesOf(u.stream.latest)) }, func() error {
		if hasPulledFile(all) {
			return fault.Invalid.Errorf("the archive has %s, so it was made from a pulled directory: push that directory itself", pulledFile)
		}
		owned = owners && hasOwners(u.stream.top)
		err := applyAll(u.root, all, owned)
		if err == nil && owned {
			err = applyAll(u.root, []attributes{attributesOf(u.stream.top)}, true)
		}
		return err
	})
	return owned, err
}

// Archive writes all of an instance's data as a data archive. If owners is set, the archive records the
// files' owners. Archive follows no link. After an error, the output is incomplete.
func Archive(w io.Writer, dir string, owners bool) error {
	a := archiver{owners: owners, adjust: func(*tar.Header, fs.FileInfo) bool { return true }}
	return a.write(w, dir)
}

// archiver writes a directory as an archive of data.
type archiver struct {
	owners bool
	// adjust may change a header, and reports whether to write the entry. It sees a
	// directory before the directory's contents.
	adjust   func(*tar.Header, fs.FileInfo) bool
	progress func(done, total int64) // may be nil
}

func (a archiver) write(w io.Writer, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	headers, err := a.list(root)
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	p := &packer{archive: tar.NewWriter(zipped), progress: a.progress}
	for _, h := range headers {
		p.total += h.Size
	}
	for _, h := range headers {
		err := p.archive.WriteHeader(h)
		if err == nil && h.Typeflag == tar.TypeReg {
			err = copyContent(p, root, h)
		}
		if err != nil {
			return fmt.Errorf("pack %q: %w", h.Name, err)
		}
	}
	return errors.Join(p.archive.Close(), zipped.Close())
}

func copyContent(to io.Writer, root *os.Root, h *tar.Header) error {
	f, err := openRegular(root.OpenFile, h.Name)
	if err != nil {
		return fstree.Cause(err)
	}
	_, err = io.CopyN(to, f, h.Size)
	if errors.Is(err, io.EOF) {
		err = errors.New("it shrank meanwhile: stop what writes to it")
	}
	return errors.Join(err, f.Close())
}

// list returns the headers to write. It leaves out sockets, pipes and devices, which have no content.
func (a archiver) list(root *os.Root) (headers []*tar.Header, _ error) {
	err := fs.WalkDir(anyName{root}, ".", func(at string, e fs.DirEntry, err error) error {
		if err != nil || e.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err
		}
		h, info, err := a.headerOf(root, at)
		switch {
		case err != nil:
			return err
		case a.adjust(h, info):
			headers = append(headers, h)
		case e.IsDir():
			return fs.SkipDir
		}
		return nil
	})
	return headers, err
}

func (a archiver) headerOf(root *os.Root, at string) (*tar.Header, fs.FileInfo, error) {
	info, err := root.Lstat(at)
	if err != nil {
		return nil, nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	h := &tar.Header{Format: tar.FormatPAX, Name: at, Mode: int64(stat.Mode & 0o7777), ModTime: info.ModTime()}
	if a.owners {
		h.Uid, h.Gid = int(stat.Uid), int(stat.Gid)
	}
	if a.owners && at == "." {
		h.PAXRecords = map[string]string{"comment": ownersComment}
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag, h.Name = tar.TypeDir, at+"/"
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = root.Readlink(at)
	default:
		h.Typeflag, h.Size = tar.TypeReg, info.Size()
	}
	return h, info, err
}

// anyName adapts a root to [fs.FS] without requiring names to be UTF-8.
type anyName struct{ *os.Root }

func (r anyName) Open(name string) (fs.File, error) { return r.Root.Open(name) }
