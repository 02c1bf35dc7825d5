package logs

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// appendFromPipe moves what is in a pipe to the end of a file. The kernel does that in one step, so a
// caller that is killed loses nothing. It cannot append, though, so callers take turns by a lock on the file.
func appendFromPipe(file *os.File, pipe int) (int, error) {
	fd := int(file.Fd())
	if err := uninterrupted(func() error { return unix.Flock(fd, unix.LOCK_EX) }); err != nil {
		return 0, err
	}
	defer func() { _ = unix.Flock(fd, unix.LOCK_UN) }() // It cannot fail where locking worked.
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	var moved int64
	err = uninterrupted(func() (err error) {
		moved, err = unix.Splice(pipe, nil, fd, &end, maxPipeSize, unix.SPLICE_F_NONBLOCK)
		return err
	})
	if errors.Is(err, unix.EINVAL) { // The filesystem takes no splice.
		return copyFromPipe(file, pipe)
	}
	return int(moved), err
}
