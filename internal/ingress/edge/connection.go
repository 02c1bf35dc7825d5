package edge

import (
	"container/list"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

// listenerKind says how a connection arrived: in the clear, over TLS, or relayed by another torpor process.
type listenerKind int

const (
	plain listenerKind = iota
	secure
	relay
)

type halfCloser interface{ CloseWrite() error }

// connection is an accepted socket, below TLS and HTTP.
type connection struct {
	net.Conn
	quick   io.ReadWriter
	kind    listenerKind
	address netip.Addr // not valid on a unix socket
	table   *connTable
	http1   *http1Conn      // nil for HTTP/2 over TLS
	ctx     context.Context // ends when the other side is gone
	cancel  context.CancelFunc

	usedHTTP1 atomic.Bool  // an HTTP/1 request has come
	received  atomic.Int64 // bytes read since the connection was last busy; negative while it is busy

	// connTable.mu guards these fields.
	state          http.ConnState
	http2          bool
	quietSince     time.Duration // measured from connTable.start
	inLRU          *list.Element // the place in connTable.lru, or nil
	inLargeHeaders *list.Element // the place in connTable.largeHeaders, or nil
}

func newConnection(conn net.Conn, kind listenerKind, table *connTable) *connection {
	c := &connection{Conn: conn, quick: socket.Quick(conn), kind: kind, table: table}
	if remote, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		c.address = remote.AddrPort().Addr().Unmap().WithZone("")
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// connectionOf returns the connection below a net.Conn that was given to net/http.
func connectionOf(conn net.Conn) *connection {
	if t, ok := conn.(*tls.Conn); ok {
		return t.NetConn().(*connection)
	}
	return conn.(interface{ below() *connection }).below()
}

func (h *http1Conn) below() *connection { return h.connection }

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, connectionOf(conn))
}

func connectionOfRequest(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}

func (c *connection) Read(b []byte) (int, error) {
	n, err := c.quick.Read(b)
	if total := c.received.Add(int64(n)); total > largeHeaderBytes && total-int64(n) <= largeHeaderBytes {
		c.table.noteLargeHeader(c)
	}
	return n, err
}

func (c *connection) Write(b []byte) (int, error) {
	n, err := c.quick.Write(b)
	if err != nil {
		c.cancel()
	}
	return n, err
}

func (c *connection) CloseWrite() error {
	if half, ok := c.Conn.(halfCloser); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

func (c *connection) Close() error {
	c.cancel()
	c.table.remove(c)
	return c.Conn.Close()
}

// isQuiet reports whether no request is being served.
func (c *connection) isQuiet() bool { return c.received.Load() >= 0 }

// hasBegun reports whether any bytes of a new request have arrived since the last request ended.
func (c *connection) hasBegun() bool {
	return c.ask(func(fd int) bool {
		n, _, _ := syscall.Recvfrom(fd, make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		return n > 0
	}) || c.received.Load() != 0
}

// ask calls question with the socket's descriptor, and returns true if the socket is closed.
// It looks through the layer of TLS that another node's connection has.
func (c *connection) ask(question func(fd int) bool) bool {
	yes := true
	if conn, ok := proxy.Bottom(c.Conn).(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { yes = question(int(fd)) })
		}
	}
	return yes
}
