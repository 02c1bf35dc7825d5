package accesslog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// file writes to whichever file is at a path now, so that logrotate need not send a signal.
type file struct {
	path  string
	limit int64
	open  *os.File // nil after a failure
	info  fs.FileInfo
}

// Check reports whether a log could be kept at path. It changes nothing.
func Check(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		path = filepath.Dir(path)
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory: name a file in it", path)
	}
	if err := unix.Access(path, unix.W_OK); err != nil {
		return fmt.Errorf("write to %s: %w", path, err)
	}
	return nil
}

func (f *file) append(lines []byte) error {
	// A link, such as /dev/stdout, is not ours to rename.
	if info, err := os.Lstat(f.path); err == nil && info.Mode().IsRegular() && info.Size() >= f.limit {
		if err := os.Rename(f.path, f.path+".1"); err != nil {
			return err
		}
	}
	if info, err := os.Stat(f.path); err != nil || f.open == nil || !os.SameFile(info, f.info) {
		if err := f.reopen(); err != nil {
			return err
		}
	}
	_, err := f.open.Write(lines)
	return err
}

func (f *file) reopen() error {
	f.close()
	// With O_NONBLOCK, a pipe that has no reader gives an error instead of blocking.
	opened, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	f.open = opened
	f.info, err = opened.Stat()
	return err
}

func (f *file) close() {
	if f.open != nil {
		_ = f.open.Close() // Each write has reported its own failure.
		f.open = nil
	}
}
