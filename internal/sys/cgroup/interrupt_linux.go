package cgroup

import (
	"context"
	"errors"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// writeUntil is write for a file whose write does lengthy work. The kernel gives that work up only
// for a signal, so once ctx has ended, the writing thread is sent one that Go ignores.
func (g Group) writeUntil(ctx context.Context, file, value string) error {
	fd, err := unix.Open(g.file(file), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	thread, written := unix.Gettid(), make(chan struct{})
	defer close(written)
	defer context.AfterFunc(ctx, func() {
		for { // A signal that comes just before the write does not interrupt it.
			_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG)
			select {
			case <-written:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})()
	for ctx.Err() == nil {
		if _, err := unix.Write(fd, []byte(value)); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	return context.Cause(ctx)
}
