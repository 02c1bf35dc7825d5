package workspace

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// A project's release has files that its services mount. Those may be code, which each deploy should update, or data that
// the services write, which a deploy must never overwrite. Nothing says which. So a deploy copies only what has changed in
// the release since the last copy, and leaves a whole path alone if a service has changed one of the same files.

// These files are in a project's data directory, so that they are restored and moved with the files that they describe.
const (
	copiedFile = "files.release" // a [copied], which every launch reads
	indexFile  = "files.index"   // a [fileIndex]
)

// copied says which release a project's files were last copied from, and what that copy left undone.
type copied struct {
	Release name.ID  `json:"release"`
	Notes   []string `json:"notes,omitempty"`
}

// fileIndex has each file as it was last shipped, by its path.
type fileIndex map[string]shippedFile

// shippedFile describes a file, a directory or a symbolic link. The zero value means that there is none.
type shippedFile struct {
	Content string      `json:"content"` // a file's hash, a link's target after "->", or [directory]
	Mode    fs.FileMode `json:"mode"`
	UID     int         `json:"uid,omitzero"`
	GID     int         `json:"gid,omitzero"`
}

const directory = "/"

// CopyFiles brings the files in a project's data up to those of its release. It returns
// a sentence for each path that it has left different, even if an earlier call did the work.
func (w *Workspace) CopyFiles(project catalog.Resolved) (notes []string, err error) {
	defer w.viewLocks.Lock(project.ID)()
	data := w.DataDir(project.Name, project.ID)
	last, err := readJSON[copied](filepath.Join(data, copiedFile))
	if err != nil || last.Release == project.Release.ID {
		return last.Notes, err
	}
	dir := filepath.Join(data, manifest.FilesDir)
	if err := errors.Join(makeOpenDir(data), makeOpenDir(dir)); err != nil {
		return nil, err
	}
	c := fileCopy{archive: filepath.Join(w.ReleaseDir(project.Name.App(), project.Release.ID), manifest.FilesArchive)}
	if c.before, err = readJSON[fileIndex](filepath.Join(data, indexFile)); err != nil {
		return nil, err
	}
	if c.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	defer func() { _ = c.root.Close() }()
	if err := c.run(project.Release.Manifest.Files); err != nil {
		return nil, err
	}
	// The index comes last. After a crash before it, the next copy finds some files up to date already, and does the rest.
	if err := fstree.Sync(dir); err != nil {
		return nil, err
	}
	if err := writeJSON(filepath.Join(data, indexFile), c.after); err != nil {
		return nil, err
	}
	return c.notes, writeJSON(filepath.Join(data, copiedFile), copied{Release: project.Release.ID, Notes: c.notes})
}

// fileCopy is one call of [Workspace.CopyFiles].
type fileCopy struct {
	archive       string
	root          *os.Root
	before, after fileIndex
	notes         []string
}

func (c *fileCopy) run(paths []manifest.ProjectFile) error {
	shipped := make(fileIndex)
	err := c.eachShipped(func(h *tar.Header, content io.Reader) (err error) {
		shipped[h.Name], err = describeShipped(h, content)
		return err
	})
	if err != nil {
		return err
	}
	c.after = make(fileIndex)
	maps.Copy(c.after, c.before)
	toWrite := make(map[string]bool)
	for _, p := range paths {
		changed := slices.DeleteFunc(shipped.within(p, paths), func(at string) bool { return shipped[at] == c.before[at] })
		if n := slices.IndexFunc(changed, func(at string) bool { return c.conflicts(at, shipped[at]) }); n >= 0 {
			c.notes = append(c.notes, fmt.Sprintf("nothing in %q was updated, as a service writes to %q too: "+
				"undo your change to that file, or delete the service's copy with `torpor exec`", p.Path, changed[n]))
			continue
		}
		for _, at := range changed {
			toWrite[at] = true
			c.after[at] = shipped[at]
		}
		c.removeUnshipped(p, c.before.within(p, paths), shipped)
	}
	return c.eachShipped(func(h *tar.Header, content io.Reader) error {
		if !toWrite[h.Name] {
			return nil
		}
		return c.write(h, content)
	})
}

// within returns the paths at or below one of a project's, in order. It leaves out those of another that is inside it.
func (index fileIndex) within(p manifest.ProjectFile, all []manifest.ProjectFile) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(index)), func(at string) bool {
		isInner := func(other manifest.ProjectFile) bool { return len(other.Path) > len(p.Path) && other.Path.Contains(at) }
		return !p.Path.Contains(at) || slices.ContainsFunc(all, isInner)
	})
}

func (c *fileCopy) eachShipped(visit func(*tar.Header, io.Reader) error) error {
	f, err := os.OpenFile(c.archive, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	for archive, left := tar.NewReader(f), info.Size(); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", manifest.FilesArchive, err)
		}
		h.Name = path.Clean(h.Name)
		left -= h.Size
		if left < 0 || !filepath.IsLocal(h.Name) {
			return fmt.Errorf("%s has %q, which is sparse or leaves its directory", manifest.FilesArchive, h.Name)
		}
		if err := visit(h, archive); err != nil {
			return err
		}
	}
}

func describeShipped(h *tar.Header, content io.Reader) (f shippedFile, err error) {
	f = shippedFile{Mode: h.FileInfo().Mode().Perm(), UID: h.Uid, GID: h.Gid}
	switch h.Typeflag {
	case tar.TypeDir:
		f.Content = directory
	case tar.TypeSymlink:
		f.Content = "->" + h.Linkname
	case tar.TypeReg:
		f.Content, err = hashOf(content)
	default:
		err = fmt.Errorf("%s has %q, which is not a file, a directory or a link", manifest.FilesArchive, h.Name)
	}
	return f, err
}

func hashOf(content io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, content)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// present returns the [shippedFile.Content] of what is at a path now. What cannot be read matches no shipped file.
func (c *fileCopy) present(at string) string {
	const unknown = "?"
	info, err := c.root.Lstat(at)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return ""
	case err != nil:
		return unknown
	case info.IsDir():
		return directory
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := c.root.Readlink(at)
		return "->" + target
	}
	f, err := c.root.OpenFile(at, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return unknown
	}
	defer func() { _ = f.Close() }()
	if sum, err := hashOf(io.LimitReader(f, info.Size())); err == nil {
		return sum
	}
	return unknown
}

// conflicts reports whether writing a file would lose a service's change.
func (c *fileCopy) conflicts(at string, next shippedFile) bool {
	now, was := c.present(at), c.before[at].Content
	switch {
	case now == next.Content, next.Content == was: // Only the mode or the owner is new.
		return false
	case now == directory: // A mount of a missing path made it, if it is empty.
		entries, err := fs.ReadDir(c.root.FS(), at)
		return err != nil || len(entries) > 0
	}
	// An SQLite database may have its latest changes in its log alone.
	return now != was || c.present(at+"-wal") != c.before[at+"-wal"].Content || c.hasWriter(at)
}

// hasWriter reports whether a service has a file open for writing. If the file were replaced, that service's next writes would be lost.
func (c *fileCopy) hasWriter(at string) bool {
	f, err := c.root.OpenFile(at, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	return isOpenForWriting(f)
}

// removeUnshipped deletes what has left the release, if no service can write to the path. In any
// other path it may be data, which is missing only because the deploy came from a fresh checkout.
func (c *fileCopy) removeUnshipped(p manifest.ProjectFile, before []string, shipped fileIndex) {
	kept := 0
	for _, at := range slices.Backward(before) {
		if _, isShipped := shipped[at]; isShipped {
			continue
		}
		now := c.present(at)
		if p.ReadOnly && now == c.before[at].Content {
			_ = c.root.Remove(at) // A directory stays if it has other files.
		} else if now != "" && now != directory {
			kept++
		}
		delete(c.after, at)
	}
	if kept > 0 {
		c.notes = append(c.notes, fmt.Sprintf("%q keeps %s that your copy no longer has, as a service can write there: "+
			"mount it read-only, or delete them with `torpor exec`", p.Path, human.Count(kept, "file", "files")))
	}
}

// write puts a shipped file in place. A running service sees either the old file or the new.
func (c *fileCopy) write(h *tar.Header, content io.Reader) (err error) {
	at, now, mode := h.Name, c.present(h.Name), h.FileInfo().Mode().Perm()
	if err := c.root.MkdirAll(path.Dir(at), 0o755); err != nil {
		return err
	}
	isCurrent := now == c.after[at].Content
	if !isCurrent && c.after[at].Content == c.before[at].Content {
		return nil // Only its mode or owner has changed, and a service has made the file its own.
	}
	made := path.Join(path.Dir(at), ".torpor-"+name.NewID().String())
	switch {
	case isCurrent:
		made = at
	case h.Typeflag == tar.TypeDir:
		err = c.root.Mkdir(made, 0o700)
	case h.Typeflag == tar.TypeSymlink:
		err = c.root.Symlink(h.Linkname, made)
	default:
		err = c.writeFile(made, content)
	}
	if h.Typeflag == tar.TypeDir {
		mode |= 0o700 // The node has to write in it.
	}
	if err == nil && os.Geteuid() == 0 {
		err = c.root.Lchown(made, h.Uid, h.Gid)
	}
	if err == nil && h.Typeflag != tar.TypeSymlink {
		err = c.root.Chmod(made, mode)
	}
	if isCurrent {
		return err
	}
	if err == nil && now != "" && (now == directory || h.Typeflag == tar.TypeDir) {
		err = c.root.Remove(at)
	}
	if err == nil {
		err = c.root.Rename(made, at)
	}
	if err != nil {
		_ = c.root.Remove(made) // It may not have been made.
	}
	return err
}

func (c *fileCopy) writeFile(at string, content io.Reader) error {
	f, err := c.root.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// maxIndex bounds what is read of a file that a service may have replaced.
const maxIndex = 256 << 20

// readJSON returns the zero value for a file that is missing. It follows no link, and waits for no pipe.
func readJSON[T copied | fileIndex](path string) (value T, _ error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err != nil {
		return value, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err == nil {
		err = json.NewDecoder(io.LimitReader(f, min(info.Size(), maxIndex))).Decode(&value)
	}
	if err != nil {
		return value, fmt.Errorf("read %s: %w", path, err)
	}
	return value, nil
}

// writeJSON replaces a file atomically and durably. It follows no link.
func writeJSON[T copied | fileIndex](path string, value T) error {
	_ = os.Remove(path + ".new") // It is there only after a crash.
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(value), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
