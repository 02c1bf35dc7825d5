package static

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

const (
	maxName  = 2048
	maxLinks = 8
	// maxSmall is the size up to which a release's file is kept in memory.
	maxSmall = 128 << 10
)

var (
	errMissing = errors.New("there is no such file to serve")
	errIsDir   = errors.New("it is a directory")
)

// file is a file's content, in memory or open, with its validators.
type file struct {
	content []byte
	opened  *os.File // nil if it is in memory
	size    int64

	modified           time.Time
	etag, lastModified []string // header values shared among responses, and never modified
}

func (f *file) close() {
	if f.opened != nil {
		_ = f.opened.Close()
	}
}

// open finds a file below the rule's directory. The caller must close it.
func (s site) open(name string) (*file, error) {
	if dir, rest, isKept := s.kept(name); isKept {
		return openKept(s.dirs.DataDir(s.Name, s.ID), dir, rest)
	}
	return s.openCached(name)
}

// openCached is open for a file of the release.
func (s site) openCached(name string) (*file, error) {
	key := cacheKey{release: s.Release.ID, dir: s.rule.Dir, name: name}
	if known, ok := s.cache.get(key); ok {
		return known.file, known.err
	}
	f, err := s.openReleased(name)
	if err == nil && f.opened == nil || errors.Is(err, errMissing) || errors.Is(err, errIsDir) {
		s.cache.put(key, lookup{file: f, err: err})
	}
	return f, err
}

// kept reports whether a file is in a kept path, and so in the data directory instead of the release. If so,
// it returns the directory to which the lookup is confined, and the rest of the name. A rule for the app's
// whole directory includes no kept path, since that would publish the app's database.
func (s site) kept(name string) (dir, rest string, isKept bool) {
	top := s.rule.Dir.Path()
	for _, keep := range s.Release.Manifest.Data.Keep {
		if keep.Contains(top) {
			return top, name, true
		}
		if top+"/"+name == keep.Path() {
			return top, name, true
		}
		if rest, below := strings.CutPrefix(top+"/"+name, keep.Path()+"/"); below {
			return keep.Path(), rest, true
		}
	}
	return "", "", false
}

// openRelease opens the release's directory, and fetches the release if the node lacks it. It
// does not fetch for a custom page, whose purpose is to spare a visitor a wait.
func (s site) openRelease() (*os.Root, error) {
	dir := s.dirs.ReleaseDir(s.Name.App(), s.Release.ID)
	release, err := os.OpenRoot(dir)
	if !errors.Is(err, fs.ErrNotExist) || s.Fetch == nil || s.rule == wholeRelease {
		return release, err
	}
	if err := s.Fetch(s.Release); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

func (s site) openReleased(name string) (*file, error) {
	release, err := s.openRelease()
	if err != nil {
		return nil, err
	}
	defer func() { _ = release.Close() }()
	f, info, err := openBelow(release, s.rule.Dir.Path(), name)
	if err != nil {
		return nil, err
	}
	if err := s.checkPublished(release, name, info); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if info.Size() > maxSmall {
		return describe(f, info, s.Release.ID.String(), s.modified()), nil
	}
	defer func() { _ = f.Close() }()
	content, err := io.ReadAll(io.LimitReader(f, maxSmall))
	small := describe(nil, info, "", s.modified())
	// A tag from the content stays valid across releases.
	small.content = content
	small.size = int64(len(content))
	small.etag = []string{fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))}
	return small, err
}

// checkPublished returns errMissing for a file of the release that is not for visitors.
func (s site) checkPublished(release *os.Root, name string, info fs.FileInfo) error {
	if private, err := release.Stat(manifest.File); err == nil && os.SameFile(info, private) {
		return errMissing
	}
	if s.rule == wholeRelease { // The manifest names each custom page explicitly.
		return nil
	}
	resolved, err := resolve(release, path.Join(s.rule.Dir.Path(), name))
	if err != nil {
		return err
	}
	// The verdict is cached because a large file is opened for each request, and
	// applying the rules takes longer than opening.
	key := cacheKey{release: s.Release.ID, name: resolved, verdict: true}
	verdict, known := s.cache.get(key)
	if !known {
		unpublished, err := bundle.IsUnpublished(release, resolved)
		if err != nil {
			return err
		}
		if unpublished {
			verdict.err = errMissing
		}
		s.cache.put(key, verdict)
	}
	return verdict.err
}

// modified returns the Last-Modified time of all of a release's files. The files' own times would not do, since
// a reproducible build gives every version of a file the same time. The result is in the minute before the
// release was made, and its seconds count releases, so that two releases made in one second differ too.
func (s site) modified() time.Time {
	return s.Release.Created.Truncate(time.Minute).Add(time.Duration(s.Release.Number%60)*time.Second - time.Minute)
}

func openKept(dataDir, dir, name string) (*file, error) {
	data, err := os.OpenRoot(dataDir)
	if err != nil {
		return nil, missingIfAbsent(err)
	}
	defer func() { _ = data.Close() }()
	// If the directory were a link, it could lead to the whole of the data.
	if resolved, err := resolve(data, dir); err != nil || resolved != dir {
		return nil, errMissing
	}
	f, info, err := openBelow(data, dir, name)
	if err != nil {
		return nil, err
	}
	return describe(f, info, fmt.Sprintf("%x", info.Sys().(*syscall.Stat_t).Ino), info.ModTime()), nil
}

func describe(opened *os.File, info fs.FileInfo, origin string, modified time.Time) *file {
	return &file{
		opened: opened, size: info.Size(), modified: modified,
		etag:         []string{fmt.Sprintf(`"%s-%x-%x"`, origin, info.ModTime().UnixNano(), info.Size())},
		lastModified: []string{modified.UTC().Format(http.TimeFormat)},
	}
}

// openBelow opens a regular file, unless symbolic links lead out of dir or to a hidden name.
func openBelow(parent *os.Root, dir, name string) (*os.File, fs.FileInfo, error) {
	root, err := parent.OpenRoot(dir)
	if err != nil {
		return nil, nil, missingIfAbsent(err)
	}
	defer func() { _ = root.Close() }()
	if name, err = resolve(root, name); err != nil {
		return nil, nil, err
	}
	if name != "." && name != ".well-known" && isHidden(name) {
		return nil, nil, errMissing
	}
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0) // The file could be a named pipe.
	if err != nil {
		return nil, nil, missingIfAbsent(err)
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		return f, info, nil
	case info.IsDir():
		err = errIsDir
	default:
		err = errMissing
	}
	_ = f.Close()
	return nil, nil, err
}

// resolve expands the symbolic links in a path. It returns errMissing if a link leads out of root.
func resolve(root *os.Root, name string) (string, error) {
	resolved, todo := ".", strings.Split(name, "/")
	for links := 0; len(todo) > 0; {
		next := path.Join(resolved, todo[0])
		todo = todo[1:]
		if next == ".." {
			return "", errMissing
		}
		info, err := root.Lstat(next)
		if err != nil {
			return "", missingIfAbsent(err)
		}
		if info.Mode().Type() != fs.ModeSymlink {
			resolved = next
			continue
		}
		target, err := root.Readlink(next)
		links++
		if err != nil || path.IsAbs(target) || links > maxLinks {
			return "", errMissing
		}
		todo = slices.Concat(strings.Split(target, "/"), todo)
	}
	return resolved, nil
}

// missingIfAbsent turns any error into errMissing, except the machine's transient failures.
func missingIfAbsent(err error) error {
	for _, transient := range []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EIO} {
		if errors.Is(err, transient) {
			return err
		}
	}
	return errMissing
}
