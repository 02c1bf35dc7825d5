package socket

import "golang.org/x/sys/unix"

// HasFIN reports whether the peer has finished writing, even if data is unread.
func HasFIN(fd int) bool {
	const established = 4 // TCPS_ESTABLISHED
	info, err := unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	return err == nil && info.State != established
}

// Unread returns how many bytes a socket has received that have yet to be read.
func Unread(fd int) int {
	n, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NREAD) // After an error it is zero.
	return n
}
