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

// Dial connects to a service of another node. When it returns, both nodes have
// proved their identities, and the other has admitted this one.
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

// isPeer reports whether both that node and this one are members of the cluster.
func (c *Cluster) isPeer(node name.ID) bool { return c.cfg.Catalog.Node(node) != nil && !c.Removed() }

// track returns a connection that is closed when either node is removed.
func (c *Cluster) track(secure *tls.Conn, peer name.ID) *conn {
	tracked := &conn{Conn: secure, secure: secure, peer: peer, set: &c.conns}
	c.conns.add(tracked)
	if !c.isPeer(peer) { // A node was removed during the handshake.
		tracked.sever()
	}
	return tracked
}

// conn is a connection to a peer. It hides that it uses TLS, so that an HTTP
// server does not treat it as a visitor's HTTPS connection.
type conn struct {
	net.Conn
	secure *tls.Conn
	peer   name.ID
	set    *conns
}

// PeerOf returns the node at the other end of a connection from [Cluster.Listener]. For any other connection it returns zero.
func PeerOf(from net.Conn) name.ID {
	if c, ok := from.(*conn); ok {
		return c.peer
	}
	return 0
}

func (c *conn) CloseWrite() error { return c.secure.CloseWrite() }

// NetConn returns the underlying socket, which the proxy inspects before it reuses an idle connection.
func (c *conn) NetConn() net.Conn { return c.secure.NetConn() }

func (c *conn) Close() error {
	c.set.remove(c)
	return c.Conn.Close()
}

// sever closes the socket without TLS's closing message, so it never blocks.
func (c *conn) sever() { _ = c.secure.NetConn().Close() }

// conns is the set of open connections to peers.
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
