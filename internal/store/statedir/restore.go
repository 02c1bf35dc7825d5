package statedir

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// draftSuffix marks a file or directory that is still being written.
const draftSuffix = ".new"

// Restore puts a backup into a state directory that has no private part. It never changes instances'
// data, and refuses a directory that has any unless overData is set. It returns how many releases
// the backup has. After an error the directory still has no private part.
func Restore(dir Dir, backup io.Reader, overData bool) (releases int, err error) {
	s, err := lock(dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.checkRestorable(overData); err != nil {
		return 0, err
	}
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return 0, err
	}
	defer func() { _ = root.Close() }()
	r := restoration{dir: dir, root: root, drafts: make(map[string]bool)}
	if err = r.unpack(backup); err == nil {
		err = r.commit()
	}
	for top := range r.drafts {
		err = errors.Join(err, fstree.Remove(dir.join(top+draftSuffix)))
	}
	return len(r.drafts) - 1, err
}

func (s *State) checkRestorable(overData bool) error {
	if _, err := os.Lstat(s.join(privateDir)); !errors.Is(err, fs.ErrNotExist) {
		return fault.Conflict.Errorf("%s exists, and a restore replaces nothing: move it away, or choose another --state", s.join(privateDir))
	}
	if data, _ := fs.Glob(os.DirFS(s.Apps()), "*/data/*"); len(data) > 0 && !overData {
		return fault.Conflict.Errorf("%s holds instances' data. If a release made since the backup has migrated it, the backup's older "+
			"releases would run on the migrated data. If none has, add --over-data", s.Apps())
	}
	return s.checkNoLaunches()
}

// checkNoLaunches refuses a state whose last node did not stop its apps.
func (s *State) checkNoLaunches() error {
	records, _ := fs.Glob(os.DirFS(s.Run()), "*/*/*") // The pattern is valid.
	if len(records) > 0 {
		return fault.Conflict.Errorf("the last node on %s left apps running: start a node and stop it, or else reboot and delete %s", s.Dir, s.Run())
	}
	return nil
}

// restoration unpacks the private directory and each release under a draft's name.
type restoration struct {
	dir    Dir
	root   *os.Root
	drafts map[string]bool // by their final names
	dirs   []*tar.Header   // their modes are set last, because they may be read-only
}

func errNoBackup(why error) error {
	return fault.Invalid.Errorf("this is not a whole backup of a node, so nothing was restored: %w", why)
}

func (r *restoration) unpack(backup io.Reader) error {
	zipped, err := gzip.NewReader(backup)
	if err != nil {
		return errNoBackup(err)
	}
	for entries := tar.NewReader(zipped); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			if _, err := io.Copy(io.Discard, zipped); err != nil { // The checksum comes last.
				return errNoBackup(err)
			}
			return nil
		case err != nil:
			return errNoBackup(err)
		}
		if header.Name, err = r.place(header.Name); err != nil {
			return err
		}
		if err := r.write(header, entries); errors.Is(err, io.ErrUnexpectedEOF) {
			return errNoBackup(err)
		} else if err != nil {
			return fmt.Errorf("restore: %w", err)
		}
	}
}

// place returns the path to which an entry is written, and creates the entry's draft directory if necessary.
func (r *restoration) place(entry string) (string, error) {
	parts, depth := strings.Split(path.Clean(entry), "/"), 1
	if len(parts) >= 4 && parts[0] == "apps" && parts[2] == "releases" {
		depth = 4
	} else if parts[0] != privateDir {
		return "", errNoBackup(fmt.Errorf("it has the file %.200q", entry))
	}
	top := path.Join(parts[:depth]...)
	if !r.drafts[top] {
		r.drafts[top] = true
		if err := errors.Join(fstree.Remove(r.dir.join(top+draftSuffix)), r.root.MkdirAll(top+draftSuffix, 0o700)); err != nil {
			return "", err
		}
	}
	return path.Join(top+draftSuffix, path.Join(parts[depth:]...)), nil
}

func (r *restoration) write(h *tar.Header, content io.Reader) error {
	switch h.Typeflag {
	case tar.TypeDir:
		r.dirs = append(r.dirs, h)
		return r.root.MkdirAll(h.Name, 0o700)
	case tar.TypeSymlink:
		return errors.Join(r.root.Symlink(h.Linkname, h.Name), r.own(h))
	case tar.TypeReg:
		file, err := r.root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close(), r.finish(h))
	}
	return errNoBackup(fmt.Errorf("%.200q is no file, directory or link", h.Name))
}

// own gives a release's file to the group of its app's user. All other files belong to the node.
func (r *restoration) own(h *tar.Header) error {
	if os.Geteuid() != 0 || strings.HasPrefix(h.Name, privateDir) {
		return nil
	}
	return r.root.Lchown(h.Name, 0, h.Gid)
}

func (r *restoration) finish(h *tar.Header) error {
	return errors.Join(r.own(h), r.root.Chmod(h.Name, fs.FileMode(h.Mode).Perm()), r.root.Chtimes(h.Name, h.ModTime, h.ModTime))
}

// commit renames the drafts to their final names. The private directory is renamed
// last, because its presence is what makes the directory a state.
func (r *restoration) commit() error {
	for _, file := range []string{nodeFile, keysFile, trustedFile, catalogFile, journalFile} {
		if _, err := r.root.Lstat(path.Join(privateDir+draftSuffix, file)); err != nil {
			return errNoBackup(fmt.Errorf("it lacks %s", file))
		}
	}
	for _, h := range slices.Backward(r.dirs) {
		if err := r.finish(h); err != nil {
			return err
		}
	}
	for _, top := range slices.Sorted(maps.Keys(r.drafts)) { // "apps" comes first.
		final := r.dir.join(top)
		if err := errors.Join(fstree.Sync(final+draftSuffix), fstree.Remove(final)); err != nil {
			return err
		}
		if err := errors.Join(os.Rename(final+draftSuffix, final), fstree.SyncDir(filepath.Dir(final))); err != nil {
			return err
		}
	}
	return nil
}
