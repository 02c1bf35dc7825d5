package fstree

import (
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"syscall"
)

// Space describes the file system that a tree is on.
type Space struct {
	Dir              string // Dir is the tree's directory or, if that does not exist yet, the nearest one above it.
	Bytes, FreeBytes uint64 // FreeBytes leaves out what only root may use.
	// Files and FreeFiles count inodes. If the file system makes them on demand, Files is zero and FreeFiles has no bound.
	Files, FreeFiles uint64
}

// SpaceOf returns the space of the file system on which dir is, or would be made. It sets Dir even after an error.
func SpaceOf(dir string) (Space, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(dir, &stat)
	if errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		return SpaceOf(filepath.Dir(dir))
	}
	if err != nil {
		return Space{Dir: dir}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	block := uint64(stat.Bsize)
	s := Space{Dir: dir, Bytes: stat.Blocks * block, FreeBytes: stat.Bavail * block, Files: stat.Files, FreeFiles: stat.Ffree}
	if s.Files == 0 {
		s.FreeFiles = math.MaxUint64
	}
	return s, nil
}
