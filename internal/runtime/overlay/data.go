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

// draft is where a kept path is copied to, until it is whole.
const draft = ".torpor-draft"

// PrepareData makes what a view's links lead to, unless it is there. A kept path
// begins as what the build left at it, if anything. A file is otherwise the app's to make.
func (p Plan) PrepareData() error {
	data, err := os.OpenRoot(p.Data) // The app may have put links in it.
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
		return err // It is there, or is a link that leads out.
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

// copyFile keeps a file's time, and lets those who may read it run it if its owner could.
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
