package overlay

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// draft is the temporary name of a kept path while it is being copied.
const draft = ".torpor-draft"

// PrepareData creates the missing targets of a view's links in the data directory. A kept
// path starts as a copy of what the build left at that path. If the build left nothing, a
// directory starts empty, and a file is left for the app to create.
func (p Plan) PrepareData() error {
	data, err := os.OpenRoot(p.Data) // Use a Root, because the app may have put symbolic links in its data.
	if err != nil {
		return err
	}
	defer func() { _ = data.Close() }()
	for _, keep := range p.Manifest.Data.Keep {
		if err := p.prepareKept(data, keep); err != nil {
			return fmt.Errorf("prepare %s in the data directory: %w", keep, err)
		}
	}
	for _, mount := range p.Manifest.Mounts {
		if mount.IsOutside() {
			continue
		}
		if err := p.makeDirs(data, mount.Source); err != nil {
			return fmt.Errorf("prepare %s in the data directory: %w", mount.Source, err)
		}
	}
	return nil
}

func (p Plan) prepareKept(data *os.Root, keep manifest.Place) error {
	name := keep.Path()
	if _, err := data.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err // The path exists, or is a symbolic link that leads outside the directory.
	}
	if err := p.makeDirs(data, path.Dir(name)); err != nil {
		return err
	}
	built := filepath.Join(p.Release, name)
	switch _, err := os.Lstat(built); {
	case err == nil:
		if err := errors.Join(data.RemoveAll(draft), p.copyTree(built, data)); err != nil {
			return err
		}
		return data.Rename(draft, name)
	case keep.IsDir():
		return p.makeDirs(data, name)
	}
	return nil
}

func (p Plan) makeDirs(data *os.Root, dir string) error {
	if _, err := data.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := p.makeDirs(data, path.Dir(dir)); err != nil {
		return err
	}
	if err := data.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return data.Lchown(dir, p.Owner.UID, p.Owner.GID)
}

// copyTree copies a file or a directory of the release to the draft.
func (p Plan) copyTree(top string, data *os.Root) error {
	return filepath.WalkDir(top, func(from string, e fs.DirEntry, err error) error {
		to := draft + from[len(top):]
		switch {
		case err != nil:
			return err
		case e.IsDir():
			return p.makeDirs(data, to)
		case e.Type() == fs.ModeSymlink:
			target, err := os.Readlink(from)
			return errors.Join(err, data.Symlink(target, to))
		case e.Type().IsRegular():
			return copyFile(from, openSynced(data), to, p.Owner, 0o600)
		}
		return nil
	})
}

type opener func(name string, flag int, mode fs.FileMode) (*os.File, error)

func openSynced(root *os.Root) opener {
	return func(name string, flag int, mode fs.FileMode) (*os.File, error) {
		return root.OpenFile(name, flag|os.O_SYNC, mode)
	}
}

// copyFile copies a file with its modification time. If the source is
// executable, the copy is executable for whoever may read it.
func copyFile(from string, create opener, to string, owner fstree.Owner, mode fs.FileMode) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	info, err := src.Stat()
	if err != nil {
		return err
	}
	if info.Mode()&0o100 != 0 {
		mode |= mode & 0o444 >> 2
	}
	dst, err := create(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Chown(owner.UID, owner.GID), dst.Chmod(mode), setModified(dst, info), dst.Close())
}

func setModified(f *os.File, like fs.FileInfo) error {
	at := unix.NsecToTimeval(like.ModTime().UnixNano())
	return unix.Futimes(int(f.Fd()), []unix.Timeval{at, at})
}
