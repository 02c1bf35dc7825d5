package socket

import (
	"io"
	"net"
	"syscall"
)

// Quick returns c unchanged, because only Linux lets a program make raw system calls.
func Quick(c net.Conn) io.ReadWriter { return c }

// SkipTimeWait does nothing. Only Linux has the option.
func SkipTimeWait(syscall.RawConn) {}
