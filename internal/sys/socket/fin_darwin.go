package socket

import "golang.org/x/sys/unix"

// HasFIN reports whether the peer has finished writing, even if data is unread.
func HasFIN(fd int) bool {
	const established = 4 // TCPS_ESTABLISHED
	info, err := unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	return err == nil && info.State != established
}
