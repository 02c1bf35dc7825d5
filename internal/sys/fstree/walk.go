// Package fstree works on whole directory trees that an app may have written. It walks, syncs, seals
// and removes them, and changes their owner, without following any link in them.
package fstree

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

// Item is a file, directory or link that an app may have made. It is reached through its open
// parent, so replacing an ancestor with a link cannot redirect an operation.
type Item struct {
	Parent *os.Root
	Info   fs.FileInfo // from lstat, before the visit
	Depth  int         // zero for the top of the tree
}

// Name returns the name of the item in its parent.
func (it Item) Name() string { return it.Info.Name() }

func (it Item) isLink() bool { return it.Info.Mode().Type() == fs.ModeSymlink }

func (it Item) owner() Owner {
	stat := it.Info.Sys().(*syscall.Stat_t)
	return Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}

// hasOtherNames reports whether a hard link may tie the item to another tree.
func (it Item) hasOtherNames() bool {
	return !it.Info.IsDir() && it.Info.Sys().(*syscall.Stat_t).Nlink > 1
}

// Walk visits dir and everything below it. It follows no link, even if dir is one. It visits a
// directory before opening it, so that visit can grant the permission to open it.
func Walk(dir string, visit func(Item) error) error {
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
	return Item{Parent: parent, Info: info}.walk(visit)
}

func (it Item) walk(visit func(Item) error) error {
	if err := visit(it); err != nil || !it.Info.IsDir() {
		return it.wrap(err)
	}
	if it.Depth == maxDepth {
		return fmt.Errorf("directories are nested past the limit of %d", maxDepth)
	}
	root, err := it.Parent.OpenRoot(it.Name())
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
		}
		if err != nil {
			return it.wrap(err)
		}
		for _, info := range children {
			if err := (Item{Parent: root, Info: info, Depth: it.Depth + 1}).walk(visit); err != nil {
				return err
			}
		}
	}
}

// wrap says which item an error is about.
func (it Item) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%q: %w", filepath.Join(it.Parent.Name(), it.Name()), Cause(err))
}

// Cause strips the system call and the path from a file error.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
