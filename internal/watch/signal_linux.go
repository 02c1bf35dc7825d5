package watch

import (
	"os"

	"golang.org/x/sys/unix"
)

// SignalNextWrite has the kernel send this process one SIGIO when a file in an open directory is next written to.
// It uses dnotify, which unlike inotify takes nothing from the few instances that a user may have.
func SignalNextWrite(directory *os.File) error {
	const modify = 0x2 // DN_MODIFY

	// Otherwise the signal would be addressed to the calling thread, and lost unless that is the first.
	if _, err := unix.FcntlInt(directory.Fd(), unix.F_SETOWN, os.Getpid()); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	_, err := unix.FcntlInt(directory.Fd(), unix.F_NOTIFY, modify)
	return os.NewSyscallError("fcntl", err)
}
