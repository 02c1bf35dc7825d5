package socket

import (
	"io"
	"net"
)

// Quick returns c. Only Linux lets a program make its own system calls.
func Quick(c net.Conn) io.ReadWriter { return c }
