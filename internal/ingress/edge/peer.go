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
type door int

const (
	plain door = iota
	secure
	relay
)

type halfCloser interface{ CloseWrite() error }

// connection is an accepted socket, below TLS and HTTP.
type peer struct {
	net.Conn
	quick   io.ReadWriter
	door    door
	address netip.Addr // not valid on a unix socket
	crowd   *crowd
	visitor *visitor        // nil for HTTP/2 over TLS
	ctx     context.Context // ends when the other side is gone
	cancel  context.CancelFunc

	http1    atomic.Bool  // an HTTP/1 request has come
	received atomic.Int64 // bytes read since the connection was last busy; negative while it is busy

	// connTable.mu guards these fields.
	state      http.ConnState
	http2      bool
	quietSince time.Duration // measured from connTable.start
	inLine     *list.Element // the place in connTable.lru, or nil
	inBulky    *list.Element // the place in connTable.largeHeaders, or nil
}

func newPeer(conn net.Conn, d door, c *crowd) *peer {
	p := &peer{Conn: conn, quick: socket.Quick(conn), door: d, crowd: c}
	if remote, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		p.address = remote.AddrPort().Addr().Unmap().WithZone("")
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// connectionOf returns the connection below a net.Conn that was given to net/http.
func peerOf(c net.Conn) *peer {
	if t, ok := c.(*tls.Conn); ok {
		return t.NetConn().(*peer)
	}
	return c.(interface{ below() *peer }).below()
}

func (v *visitor) below() *peer { return v.peer }

type peerKey struct{}

func withPeer(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, peerKey{}, peerOf(c))
}

func peerOfRequest(r *http.Request) *peer { return r.Context().Value(peerKey{}).(*peer) }

func (p *peer) Read(b []byte) (int, error) {
	n, err := p.quick.Read(b)
	if total := p.received.Add(int64(n)); total > bulkyHead && total-int64(n) <= bulkyHead {
		p.crowd.noteBulky(p)
	}
	return n, err
}

func (p *peer) Write(b []byte) (int, error) {
	n, err := p.quick.Write(b)
	if err != nil {
		p.cancel()
	}
	return n, err
}

func (p *peer) CloseWrite() error {
	if half, ok := p.Conn.(halfCloser); ok {
		return half.CloseWrite()
	}
	return p.Close()
}

func (p *peer) Close() error {
	p.cancel()
	p.crowd.remove(p)
	return p.Conn.Close()
}

// isQuiet reports whether no request is being served.
func (p *peer) isQuiet() bool { return p.received.Load() >= 0 }

// hasBegun reports whether any bytes of a new request have arrived since the last request ended.
func (p *peer) hasBegun() bool {
	return p.ask(func(fd int) bool {
		n, _, _ := syscall.Recvfrom(fd, make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		return n > 0
	}) || p.received.Load() != 0
}

// ask calls question with the socket's descriptor, and returns true if the socket is closed.
// It looks through the layer of TLS that another node's connection has.
func (p *peer) ask(question func(fd int) bool) bool {
	yes := true
	if conn, ok := proxy.Bottom(p.Conn).(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { yes = question(int(fd)) })
		}
	}
	return yes
}
