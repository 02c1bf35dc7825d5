package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// maxDepth bounds a walk, which holds two open files for each level.
const maxDepth = 1024

// item is something on disk that an app may have made. It is reached through
// its open parent, so no link above it matters.
type item struct {
	parent *os.Root
	info   fs.FileInfo // From before the visit, and of a link itself.
	depth  int         // Zero for the top of the tree.
}

func (it item) name() string { return it.info.Name() }

func (it item) isLink() bool { return it.info.Mode().Type() == fs.ModeSymlink }

func (it item) owner() Owner {
	stat := it.info.Sys().(*syscall.Stat_t)
	return Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}

// hasOtherNames reports whether a hard link may tie the item to another tree.
func (it item) hasOtherNames() bool {
	return !it.info.IsDir() && it.info.Sys().(*syscall.Stat_t).Nlink > 1
}

// walk visits dir and all below it, following no link, not even if dir is one.
// It visits a directory before it opens it, so visit can make that possible.
func walk(dir string, visit func(item) error) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	info, err := parent.Lstat(filepath.Base(dir))
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return syscall.ENOTDIR
	}
	return item{parent: parent, info: info}.walk(visit)
}

func (it item) walk(visit func(item) error) error {
	if err := visit(it); err != nil || !it.info.IsDir() {
		return it.wrap(err)
	}
	if it.depth == maxDepth {
		return fmt.Errorf("directories are nested past the limit of %d", maxDepth)
	}
	root, err := it.parent.OpenRoot(it.name())
	if err != nil {
		return it.wrap(err)
	}
	defer func() { _ = root.Close() }()
	dir, err := root.Open(".")
	if err != nil {
		return it.wrap(err)
	}
	defer func() { _ = dir.Close() }()
	for {
		children, err := dir.Readdir(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return it.wrap(err)
		}
		for _, info := range children {
			if err := (item{parent: root, info: info, depth: it.depth + 1}).walk(visit); err != nil {
				return err
			}
		}
	}
}

// wrap says which item an error is about.
func (it item) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%q: %w", filepath.Join(it.parent.Name(), it.name()), cause(err))
}
