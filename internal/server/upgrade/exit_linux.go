package upgrade

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// endsBadly waits for a child to end, and reports whether it was killed or exited with an error. It does not reap it.
func endsBadly(pid int) bool {
	// This is the start of siginfo_t for a child, on a 64-bit machine. The status is a signal's number or an exit code.
	type childInfo struct{ _, _, _, _, _, _, status int32 }
	var info unix.Siginfo
	for {
		err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return err == nil && (*childInfo)(unsafe.Pointer(&info)).status != 0
		}
	}
}
