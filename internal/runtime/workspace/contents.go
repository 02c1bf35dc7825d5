package workspace

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// maxSearched bounds the directories that one search for a file opens.
const maxSearched = 1000

// HasFiles reports whether a data directory has a file or a symbolic link outside $HOME
// and, if not, whether it has one inside $HOME. It stops at the first that it finds. A
// directory that cannot be searched counts as having files.
func HasFiles(dir string) (data, home bool) {
	left := maxSearched
	if hasFile(dir, homeDir, &left) {
		return true, false
	}
	return false, hasFile(filepath.Join(dir, homeDir), "", &left)
}

func hasFile(dir, except string, left *int) bool {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer func() { _ = f.Close() }()
	for *left--; *left > 0; {
		entries, err := f.ReadDir(32)
		for _, e := range entries {
			switch {
			case e.Name() == except:
			case e.Type().IsRegular(), e.Type() == fs.ModeSymlink:
				return true
			case e.IsDir() && hasFile(filepath.Join(dir, e.Name()), "", left):
				return true
			}
		}
		if err != nil {
			return !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist)
		}
	}
	return true
}

// IsIntact reports whether an instance's data directory still has the
// directories that the node creates for every launch.
func (w *Workspace) IsIntact(r catalog.Resolved) bool {
	made := w.DataDir(r.Name, r.ID)
	if !r.Release.Manifest.HasContainerData() {
		made = filepath.Join(made, homeDir)
	}
	_, err := os.Lstat(made)
	return err == nil
}

// DeleteData deletes an instance's data directory, and any earlier data of the instance that was set aside.
func (w *Workspace) DeleteData(instance name.Instance, id name.ID) error {
	data, aside := w.DataDir(instance, id), w.path(instance.App(), "aside")
	entries, err := readDir(aside)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), filepath.Base(data)+".") {
			err = errors.Join(err, fstree.Remove(filepath.Join(aside, e.Name())))
		}
	}
	return errors.Join(err, fstree.Remove(data))
}
