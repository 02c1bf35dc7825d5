package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"syscall"

	"github.com/torpor-host/torpor/internal/sys/socket"
)

// maxResets is how many times a request is resent after errReset. The count covers all
// launches together, since the request itself may be what crashes them.
const maxResets = 2

// errReset means that a connection was dropped as if it had been in a dying process's
// backlog, and that the request may be resent. A dying process's listener keeps taking
// connections for a moment after its other sockets have closed.
var errReset = errors.New("the app reset the connection")

// isReset reports whether err is the result of the other side closing a connection with data unread.
func isReset(err error) bool {
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// roundTripH2C calls the transport's RoundTrip, and recognizes errReset and errClosedFirst. A socket reset
// alone proves too little here: an HTTP/2 app that has read a request often has other frames unread.
func (u *Upstream) roundTripH2C(req *http.Request, replayable bool) (*http.Response, error) {
	var used net.Conn
	var wasClosed bool
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { used, wasClosed = got.Conn, got.Reused && isClosed(got.Conn) }}
	resp, err := u.h2c.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	switch {
	case err == nil || errors.Is(err, ErrUnreachable) || turnedAway(err) || isRefusal(err):
	case used == nil && isReset(err), replayable && neverGreeted(used):
		return nil, errReset
	case wasClosed:
		return nil, errClosedFirst
	}
	return resp, err
}

// isClosed reports whether either side has closed a connection. The transport may be a moment late to notice.
func isClosed(conn net.Conn) bool {
	sc, ok := Bottom(conn).(syscall.Conn)
	if !ok {
		return false
	}
	closed := true
	if raw, err := sc.SyscallConn(); err == nil {
		// Control fails only if this side has closed the socket.
		_ = raw.Control(func(fd uintptr) { closed = socket.HasFIN(int(fd)) })
	}
	return closed
}

// h2cConn is a connection to an h2c app.
type h2cConn struct {
	net.Conn
	greeted atomic.Bool // the app has sent something, as it must on accepting
}

func (c *h2cConn) NetConn() net.Conn { return c.Conn }

func neverGreeted(conn net.Conn) bool {
	c, ok := conn.(*h2cConn)
	return ok && !c.greeted.Load()
}

func (u *Upstream) connectH2C(ctx context.Context) (net.Conn, error) {
	conn, err := u.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &h2cConn{Conn: conn}, nil
}

func (c *h2cConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.greeted.Store(true)
	}
	return n, err
}
