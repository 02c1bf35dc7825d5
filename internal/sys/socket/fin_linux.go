package socket

import "golang.org/x/sys/unix"

// HasFIN reports whether the peer has finished writing, even if data is unread.
func HasFIN(fd int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
	return n > 0
}

// Unread returns how many bytes a socket has received that have yet to be read.
func Unread(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unix.SIOCINQ) // After an error it is zero.
	return n
}
