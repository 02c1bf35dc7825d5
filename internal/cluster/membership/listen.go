package membership

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// maxHandshakes bounds the connections that are not yet known to come from a
	// member. Any more wait in the backlog.
	maxHandshakes   = 512
	handshakeLinger = 250 * time.Millisecond
	// mirrorTimeout is how long to wait for an unknown key to appear in the
	// catalog. The key may belong to a node that has just joined.
	mirrorTimeout = time.Second
	mirrorPoll    = 20 * time.Millisecond
)

// Listener returns a listener for the connections that peers make to [Edge] or [API], with
// their handshakes done. Closing it ends only that service, and for good.
func (c *Cluster) Listener(s Service) net.Listener { return c.listeners[s] }

// accept serves the peer listener. It returns once l is closed or ctx has
// ended, and every connection has been passed on or has ended.
func (c *Cluster) accept(ctx context.Context, l net.Listener) {
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	var work sync.WaitGroup
	defer work.Wait()
	// Handshakes get a moment longer, so that a connection that was accepted just
	// before a handover is still served.
	lingering, end := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(handshakeLinger, end) })
	config, slots := serverConfig(c.certificate), make(chan struct{}, maxHandshakes)
	for {
		slots <- struct{}{}
		freeSlot := sync.OnceFunc(func() { <-slots })
		raw, err := l.Accept()
		if err == nil {
			work.Go(func() { c.serve(ctx, lingering, tls.Server(raw, config), freeSlot) })
			continue
		}
		freeSlot()
		if errors.Is(err, net.ErrClosed) || wait.For(ctx, retryPause) != nil { // The process may be out of descriptors.
			return
		}
	}
}

// serve handles one connection. It calls trusted once the connection is known
// to come from a member, or has ended.
func (c *Cluster) serve(ctx, lingering context.Context, secure *tls.Conn, trusted func()) {
	defer trusted()
	hangUp := func() { _ = secure.NetConn().Close() }
	s, peer, ok := c.admit(lingering, secure)
	switch {
	case !ok:
		hangUp()
	case s == joins:
		defer hangUp()
		defer context.AfterFunc(ctx, hangUp)()
		c.serveJoin(ctx, secure)
	case s == reports:
		trusted()
		tracked := c.track(secure, peer)
		defer func() { _ = tracked.Close() }()
		defer context.AfterFunc(ctx, hangUp)()
		c.serveReports(ctx, tracked)
	default:
		c.listeners[s].offer(c.track(secure, peer))
	}
}

// admit does the TLS handshake, and tells the other side whether it is admitted.
func (c *Cluster) admit(ctx context.Context, secure *tls.Conn) (s Service, peer name.ID, ok bool) {
	if secure.SetDeadline(time.Now().Add(exchangeTimeout)) != nil || secure.HandshakeContext(ctx) != nil {
		return s, 0, false
	}
	state, verdict := secure.ConnectionState(), admitted
	s = Service(state.NegotiatedProtocol)
	if s != joins {
		peer = c.identify(ctx, keyOf(state))
	}
	switch l := c.listeners[s]; {
	case c.Removed(), s == "", l != nil && l.isClosed():
		verdict = leaving
	case s != joins && peer == 0:
		verdict = unknown
	}
	_, err := secure.Write([]byte{verdict})
	return s, peer, err == nil && verdict == admitted && secure.SetDeadline(time.Time{}) == nil
}

// identify returns the member that has a key, or zero if none has.
func (c *Cluster) identify(ctx context.Context, key ed25519.PublicKey) name.ID {
	for deadline := time.Now().Add(mirrorTimeout); key != nil; {
		for _, node := range c.cfg.Catalog.Nodes() {
			if bytes.Equal(node.Key, key) {
				return node.ID
			}
		}
		if time.Now().After(deadline) || wait.For(ctx, mirrorPoll) != nil {
			break
		}
	}
	return 0
}

// listener receives the peer listener's connections for one service.
type listener struct {
	service Service
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newListener(s Service) *listener {
	return &listener{service: s, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// offer passes a connection to Accept, and closes it if nobody accepts it in time. It keeps
// waiting during a handover, since the peer may have sent its request already.
func (l *listener) offer(c net.Conn) {
	select {
	case l.conns <- c:
		return
	case <-l.closed:
	case <-time.After(exchangeTimeout):
	}
	_ = c.Close() // Nothing has been read.
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "peer", Name: string(l.service)} }
