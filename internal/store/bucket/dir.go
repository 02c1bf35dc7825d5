package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// draftPrefix begins the name of a file that is still being written.
const draftPrefix = ".draft-"

// Dir is a [Bucket] in a directory, which is created at the first write. Several processes may share it.
type Dir string

func (d Dir) String() string { return string(d) }

func (d Dir) path(key string) (string, error) {
	if !filepath.IsLocal(key) {
		return "", fmt.Errorf("%q is not a key", key)
	}
	return filepath.Join(string(d), key), nil
}

func describe(key string, info fs.FileInfo) Object {
	version := fmt.Sprintf("%x-%x-%x", info.Sys().(*syscall.Stat_t).Ino, info.ModTime().UnixNano(), info.Size())
	return Object{Key: key, Size: info.Size(), Modified: info.ModTime(), Version: Version(version)}
}

// Get implements [Bucket].
func (d Dir) Get(_ context.Context, key string, offset int64) (io.ReadCloser, Object, error) {
	path, err := d.path(key)
	if err != nil {
		return nil, Object{}, err
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Object{}, ErrNotFound
	}
	if err != nil {
		return nil, Object{}, err
	}
	info, err := f.Stat()
	if err == nil {
		_, err = f.Seek(offset, io.SeekStart)
	}
	if err != nil {
		return nil, Object{}, errors.Join(err, f.Close())
	}
	return f, describe(key, info), nil
}

// Put implements [Bucket].
func (d Dir) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only Condition) (Version, error) {
	path, err := d.path(key)
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		return "", err
	}
	draft, err := createIn(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(draft.Name()) }() // After a successful write, the draft has been renamed already.
	_, err = io.CopyN(draft, content, size)
	if err = errors.Join(err, draft.Close()); err != nil {
		return "", err
	}
	return install(draft.Name(), path, only)
}

// createIn creates a draft in dir, and creates dir if necessary.
func createIn(dir string) (*os.File, error) {
	for tries := 0; ; tries++ {
		f, err := os.CreateTemp(dir, draftPrefix)
		if errors.Is(err, fs.ErrNotExist) {
			err = makeDir(dir)
		}
		// A Delete may remove the directory again while it is empty.
		if f != nil || err != nil && !errors.Is(err, fs.ErrNotExist) || tries == 100 {
			return f, err
		}
	}
}

func makeDir(dir string) error {
	err := os.Mkdir(dir, 0o700)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		if err = makeDir(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, 0o700)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fstree.SyncDir(filepath.Dir(dir))
}

// install renames a draft to path. For a conditional write, a lock on the
// directory makes the check and the rename atomic.
func install(draft, path string, only Condition) (Version, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer func() { _ = dir.Close() }()
	if only.Set {
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
			return "", err
		}
		// Closing is not enough, because a child process that is being spawned shares the file.
		defer func() { _ = syscall.Flock(int(dir.Fd()), syscall.LOCK_UN) }()
		if err := supersede(draft, path, only.Version); err != nil {
			return "", err
		}
	}
	f, err := os.Open(draft)
	if err != nil {
		return "", err
	}
	info, err := f.Stat()
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return "", err
	}
	if err := os.Rename(draft, path); err != nil {
		return "", err
	}
	return describe("", info).Version, dir.Sync()
}

// supersede checks that the file at path has the wanted version, and gives the draft a later modification time.
// Otherwise the version might not change: inodes are reused, and a clock can give two writes the same time.
func supersede(draft, path string, want Version) error {
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && want == "":
		return nil
	case errors.Is(err, fs.ErrNotExist), err == nil && describe("", old).Version != want:
		return ErrChanged
	case err != nil:
		return err
	}
	fresh, err := os.Stat(draft)
	if err != nil || fresh.ModTime().After(old.ModTime()) {
		return err
	}
	later := old.ModTime().Add(1000)
	return os.Chtimes(draft, later, later)
}

// List implements [Bucket].
func (d Dir) List(ctx context.Context, prefix string, each func(Object) error) error {
	return d.walk(ctx, prefix, isObject, func(key string, info fs.FileInfo) error { return each(describe(key, info)) })
}

// Tidy implements [Bucket]. A killed writer leaves its draft, or the empty directory that it made for one.
func (d Dir) Tidy(ctx context.Context, prefix string, spare time.Duration) error {
	isDraftOrDir := func(e fs.DirEntry) bool { return !isObject(e) }
	return d.walk(ctx, prefix, isDraftOrDir, func(key string, info fs.FileInfo) error {
		switch {
		case spare > 0 && time.Since(info.ModTime()) < spare:
		case info.IsDir():
			d.removeWhileEmpty(key)
		default:
			return d.Delete(ctx, key)
		}
		return nil
	})
}

func isObject(e fs.DirEntry) bool { return !e.IsDir() && !strings.HasPrefix(e.Name(), draftPrefix) }

// walk calls each for what is wanted of a prefix's directory and all below it. It skips what is removed meanwhile.
func (d Dir) walk(ctx context.Context, prefix string, isWanted func(fs.DirEntry) bool, each func(key string, info fs.FileInfo) error) error {
	top, err := d.path(prefix)
	if err != nil {
		return err
	}
	return filepath.WalkDir(top, func(path string, e fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err = cmp.Or(context.Cause(ctx), err); err == nil && isWanted(e) {
			info, err = e.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || info == nil:
			return err
		}
		return each(filepath.Join(prefix, strings.TrimPrefix(path, top)), info)
	})
}

// Delete implements [Bucket].
func (d Dir) Delete(_ context.Context, key string) error {
	path, err := d.path(key)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d.removeWhileEmpty(filepath.Dir(key))
	return nil
}

// removeWhileEmpty removes a directory of the bucket and then its parents, until it meets one that is not empty.
func (d Dir) removeWhileEmpty(dir string) {
	for dir != "." && syscall.Rmdir(filepath.Join(string(d), dir)) == nil {
		dir = filepath.Dir(dir)
	}
}
