package membership

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"net"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Dial connects to a service of that very node, which has admitted this one by the time that it returns.
func (c *Cluster) Dial(ctx context.Context, node name.ID, s Service) (net.Conn, error) {
	record := c.cfg.Catalog.Node(node)
	if c.Removed() {
		return nil, ErrRemoved
	}
	if record == nil {
		return nil, fault.NotFound.Errorf("there is no node with the id %s; `torpor node ls` lists them", node)
	}
	secure, err := connect(ctx, c.certificate, record.Address, s, func(key ed25519.PublicKey) bool { return bytes.Equal(key, record.Key) })
	if err != nil {
		return nil, fault.Unavailable.Errorf("node %s cannot be reached at %s: %w", record.Name, record.Address, err)
	}
	return c.track(secure, node), nil
}

// isPeer reports whether both a node and this one are members.
func (c *Cluster) isPeer(node name.ID) bool { return c.cfg.Catalog.Node(node) != nil && !c.Removed() }

// track returns a connection that is closed when either node is removed.
func (c *Cluster) track(secure *tls.Conn, peer name.ID) *conn {
	tracked := &conn{Conn: secure, secure: secure, peer: peer, set: &c.conns}
	c.conns.add(tracked)
	if !c.isPeer(peer) { // It went during the handshake.
		tracked.sever()
	}
	return tracked
}

// conn is a connection to a peer. It hides its TLS, lest a server take it for a visitor's.
type conn struct {
	net.Conn
	secure *tls.Conn
	peer   name.ID
	set    *conns
}

func (c *conn) CloseWrite() error { return c.secure.CloseWrite() }

// NetConn returns the socket, which a proxy must look at before it trusts an idle connection.
func (c *conn) NetConn() net.Conn { return c.secure.NetConn() }

func (c *conn) Close() error {
	c.set.remove(c)
	return c.Conn.Close()
}

// sever closes without a farewell, so it never blocks.
func (c *conn) sever() { _ = c.secure.NetConn().Close() }

// conns is the connections that are open.
type conns struct {
	mu   sync.Mutex // guards open
	open map[*conn]bool
}

func (s *conns) add(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[c] = true
}

func (s *conns) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, c)
}

func (s *conns) closeUnless(isPeer func(name.ID) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.open {
		if !isPeer(c.peer) {
			c.sever()
		}
	}
}
