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

// bell waits for a pipe to have output. Go's poller would do that too, but it
// wakes the process at every write to the pipe, whether or not anyone is waiting.
type bell struct {
	epoll   *os.File // itself in Go's poller
	watches bool     // it has been given the pipe
}

func newBell() (*bell, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &bell{epoll: os.NewFile(uintptr(fd), "epoll")}, nil
}

// await returns once the pipe can be read, or with an error once the bell is closed. It must always be given the same pipe.
func (b *bell) await(pipe int) error {
	raw, err := b.epoll.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(fd uintptr) bool {
		_, _ = unix.EpollWait(int(fd), make([]unix.EpollEvent, 1), 0) // Taking the event turns the watch off.
		if isReadable(pipe) {
			return true
		}
		change := unix.EPOLL_CTL_MOD
		if !b.watches {
			change = unix.EPOLL_CTL_ADD
		}
		err := unix.EpollCtl(int(fd), change, pipe, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
		b.watches = b.watches || err == nil
		return err != nil // With no watch, the caller looks again after its rest.
	})
}

func (b *bell) close() error { return b.epoll.Close() }

// Enlarge lets a pipe hold a burst of output, if the kernel allows. That is for a writer that does not block, as Node's
// does not, nor then any process that shares it: what does not fit at once may be refused, or lost when it exits.
func Enlarge(pipe int) {
	_, _ = unix.FcntlInt(uintptr(pipe), unix.F_SETPIPE_SZ, maxPipeSize) // At its usual size it still works.
}
