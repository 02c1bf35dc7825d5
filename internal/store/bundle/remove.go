package bundle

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
		if err = walk(dir, unlock); err == nil {
			err = os.RemoveAll(dir)
		}
	}
	if err != nil {
		return fmt.Errorf("remove %s: %w", dir, err)
	}
	return nil
}

// unlock lets a directory's owner empty it.
func unlock(it item) error {
	if !it.info.IsDir() || it.info.Mode()&0o700 == 0o700 {
		return nil
	}
	return it.parent.Chmod(it.name(), 0o700)
}
