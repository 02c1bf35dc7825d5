package fakenode

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
)

// listener is a [net.Listener] whose connections are in memory.
type listener struct {
	owner   context.Context // its connections break when this ends
	socket  net.Conn        // unless nil, see [socketConn]
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newListener(owner context.Context) *listener {
	return &listener{owner: owner, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (*listener) Addr() net.Addr { return &net.UnixAddr{Name: "memory", Net: "unix"} }

func (l *listener) dial() (net.Conn, error) {
	near, far := net.Pipe()
	accepted := far
	if l.socket != nil {
		accepted = socketConn{Conn: far, socket: l.socket}
	}
	select {
	case l.conns <- accepted:
		return &conn{Conn: near, forget: context.AfterFunc(l.owner, func() { _ = far.Close() })}, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// socketConn is a connection that shows an idle socket below it. The edge asks the
// kernel whether a waiting visitor has gone, and takes one with no socket to have done so.
type socketConn struct {
	net.Conn
	socket net.Conn
}

func (c socketConn) NetConn() net.Conn { return c.socket }

// conn is the dialling end of a connection.
type conn struct {
	net.Conn
	forget func() bool
}

// Write drops what the other end no longer reads, as a socket's buffer would.
// So a client whose upload is refused reads the reason, and not a broken pipe.
func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if errors.Is(err, io.ErrClosedPipe) {
		return len(p), nil
	}
	return n, err
}

func (c *conn) Close() error {
	c.forget()
	return c.Conn.Close()
}
