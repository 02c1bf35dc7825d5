package socket

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// Quick returns a cheaper form of c's Read and Write, for at most one reader and one
// writer at a time. Deadlines on c, and closing c, apply to the result too.
func Quick(c net.Conn) io.ReadWriter {
	sc, ok := c.(syscall.Conn)
	if !ok {
		return c
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return c
	}
	q := &quick{raw: raw}
	q.in.attempt = func(fd uintptr) bool { return q.in.try(syscall.SYS_RECVFROM, fd) }
	q.out.attempt = func(fd uintptr) bool { return q.out.try(syscall.SYS_SENDTO, fd) }
	return q
}

type quick struct {
	raw     syscall.RawConn
	in, out transfer
}

// transfer is one direction's call in progress.
type transfer struct {
	attempt func(fd uintptr) bool // made once, so that a call allocates nothing
	buffer  []byte                // never empty during a call
	n       int
	errno   syscall.Errno
}

// try makes the system call, and reports false if the socket is not ready.
func (t *transfer) try(call, fd uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&t.buffer[0])), uintptr(len(t.buffer)),
			syscall.MSG_DONTWAIT|syscall.MSG_NOSIGNAL, 0, 0)
		if errno != syscall.EINTR {
			t.n, t.errno = int(n), errno
			return errno != syscall.EAGAIN
		}
	}
}

// result returns the outcome of a call for which the poller returned err.
func (t *transfer) result(op string, err error) (int, error) {
	t.buffer = nil
	switch {
	case err != nil:
	case t.errno != 0:
		err = os.NewSyscallError(op, t.errno)
	default:
		return t.n, nil
	}
	// net/http tells a broken connection from a bad request by this type and name.
	return 0, &net.OpError{Op: op, Net: "socket", Err: err}
}

func (q *quick) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	q.in.buffer = p
	n, err := q.in.result("read", q.raw.Read(q.in.attempt))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (q *quick) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		q.out.buffer = p[written:]
		var n int
		n, err = q.out.result("write", q.raw.Write(q.out.attempt))
		written += n
	}
	return written, err
}

// SkipTimeWait makes a TCP socket give up its port as soon as its close has been
// acknowledged, and not a minute later. The peer still reads an ordinary end of file.
func SkipTimeWait(raw syscall.RawConn) {
	// These calls fail for a unix socket and for a closed socket, neither of which has a port to give up.
	_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_LINGER2, -1) })
}
