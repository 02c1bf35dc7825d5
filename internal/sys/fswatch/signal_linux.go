package fswatch

import (
	"os"

	"golang.org/x/sys/unix"
)

// SignalNextChange asks the kernel to send this process one SIGIO when a file in an open directory is next
// written to or deleted. It uses dnotify, which does not count against the user's few inotify instances.
func SignalNextChange(directory *os.File) error {
	const dnModify, dnDelete = 0x2, 0x8

	// F_NOTIFY alone addresses the signal to the calling thread, and only the main thread would get it.
	if _, err := unix.FcntlInt(directory.Fd(), unix.F_SETOWN, os.Getpid()); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	_, err := unix.FcntlInt(directory.Fd(), unix.F_NOTIFY, dnModify|dnDelete)
	return os.NewSyscallError("fcntl", err)
}
