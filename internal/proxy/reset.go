package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
)

// maxResets is how many times a request is sent again after errReset. It is for
// all launches together, since it may be the request that ends them.
const maxResets = 2

var (
	// errReset means that a connection was dropped as one in the backlog of a dying process is, and that the request may be
	// sent again. Such a process's listener goes on taking connections for a moment after its other sockets have closed.
	errReset = errors.New("the app reset the connection")
	// errNoGreeting marks the failure of a connection on which an h2c app has sent nothing, not even its settings.
	errNoGreeting = errors.New("the app never spoke")
)

// isReset reports whether err is what comes of a connection that was closed unread.
func isReset(err error) bool {
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// connectH2C is connect for a connection that can fail with errNoGreeting. A reset
// would say less: an HTTP/2 app that has read a request often has other frames unread.
func (u *Upstream) connectH2C(ctx context.Context) (net.Conn, error) {
	conn, err := u.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &h2cConn{Conn: conn}, nil
}

type h2cConn struct {
	net.Conn
	greeted atomic.Bool
}

func (c *h2cConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.greeted.Store(true)
	}
	return n, c.mark(err)
}

func (c *h2cConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.mark(err)
}

func (c *h2cConn) mark(err error) error {
	if err == nil || c.greeted.Load() {
		return err
	}
	return fmt.Errorf("%w: %w", errNoGreeting, err)
}
