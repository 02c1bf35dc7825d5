package fstree

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// smallTree is the most entries that are synced one by one. For a larger tree,
// one sync of the whole filesystem is likely to be quicker.
const smallTree = 100

// Sync makes dir and everything in it durable.
func Sync(dir string) error {
	entries := 0
	if err := Walk(dir, func(Item) error { entries++; return nil }); err != nil {
		return err
	}
	return syncTree(dir, entries)
}

// SyncDir makes the names in a directory durable.
func SyncDir(dir string) error { return syncAndClose(os.Open(dir)) }

func syncTree(dir string, entries int) error {
	if entries <= smallTree {
		return syncEach(dir)
	}
	return syncFilesystem(dir)
}

// syncEach syncs every file and directory in dir, and dir's entry in its parent.
func syncEach(dir string) error {
	err := Walk(dir, func(it Item) error {
		if !it.Info.IsDir() && !it.Info.Mode().IsRegular() {
			return nil // A link or a special file is made durable by syncing its directory.
		}
		return syncAndClose(it.Parent.OpenFile(it.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0))
	})
	if err != nil {
		return err
	}
	return syncAndClose(os.Open(filepath.Join(dir, "..")))
}

func syncAndClose(file *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
