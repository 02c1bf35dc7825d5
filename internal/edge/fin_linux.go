package edge

import "golang.org/x/sys/unix"

// hasFIN reports whether the peer has finished writing, even if data is unread.
func hasFIN(fd int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
	return n > 0
}
