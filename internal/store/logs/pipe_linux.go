package logs

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// appendFromPipe splices what is in a pipe to the end of a file. The kernel does that
// in one step, so a caller that is killed loses nothing. A splice cannot use O_APPEND,
// so callers exclude each other with a lock on the file.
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
	if errors.Is(err, unix.EINVAL) { // The filesystem does not support splice.
		return copyFromPipe(file, pipe)
	}
	return int(moved), err
}

// pipeWaiter waits for a pipe to have output. Go's poller could do that, but it wakes the
// process at every write to the pipe, even when nothing is waiting.
type pipeWaiter struct {
	epoll   *os.File // an epoll instance, which is itself in Go's poller
	watches bool     // the pipe has been added to epoll
}

func newPipeWaiter() (*pipeWaiter, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &pipeWaiter{epoll: os.NewFile(uintptr(fd), "epoll")}, nil
}

// await returns once the pipe can be read, or returns an error once the waiter
// is closed. It must always be given the same pipe.
func (w *pipeWaiter) await(pipe int) error {
	raw, err := w.epoll.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(fd uintptr) bool {
		_, _ = unix.EpollWait(int(fd), make([]unix.EpollEvent, 1), 0) // Taking the event turns the watch off.
		if isReadable(pipe) {
			return true
		}
		change := unix.EPOLL_CTL_MOD
		if !w.watches {
			change = unix.EPOLL_CTL_ADD
		}
		err := unix.EpollCtl(int(fd), change, pipe, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
		w.watches = w.watches || err == nil
		return err != nil // If the watch failed, the caller polls again after its pause.
	})
}

func (w *pipeWaiter) close() error { return w.epoll.Close() }

// Enlarge lets a pipe hold a burst of output, if the kernel allows. This helps a
// non-blocking writer, such as Node.js and any process that shares its pipe: output that
// does not fit at once may be refused, or lost when the writer exits.
func Enlarge(pipe int) {
	_, _ = unix.FcntlInt(uintptr(pipe), unix.F_SETPIPE_SZ, maxPipeSize) // The pipe still works at its default size.
}
