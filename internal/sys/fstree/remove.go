package fstree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Remove deletes dir and everything in it, read-only or not. It follows no
// link. A missing dir is no error.
func Remove(dir string) error {
	if dir == "" {
		return nil
	}
	dir = filepath.Clean(dir) // A final slash would follow a link.
	err := os.RemoveAll(dir)
	if errors.Is(err, fs.ErrPermission) {
		if err = Walk(dir, makeWritable); err == nil {
			err = os.RemoveAll(dir)
		}
	}
	if err != nil {
		return fmt.Errorf("remove %s: %w", dir, err)
	}
	return nil
}

// makeWritable lets a directory's owner empty it.
func makeWritable(it Item) error {
	if !it.Info.IsDir() || it.Info.Mode()&0o700 == 0o700 {
		return nil
	}
	return it.Parent.Chmod(it.Name(), 0o700)
}
