package edge

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/certs"
)

const notTLSResponse = "HTTP/1.1 400 Bad Request\r\nTorpor-Reason: bad-request\r\nCache-Control: no-store\r\n" +
	"Content-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\nThis port is for HTTPS.\n"

// ServeTLS is Serve for visitors who speak TLS.
func (s *Server) ServeTLS(l *net.TCPListener, store *certs.Store) error {
	cfg := &tls.Config{
		GetCertificate: store.Certificate, MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1", certs.ChallengeProtocol},
	}
	// The API's host prefers HTTP/1.1. Over HTTP/2, git with libcurl 7.88, as in Debian 12, often hangs on a push of over 1 MiB.
	forAPI := cfg.Clone()
	forAPI.NextProtos = []string{"http/1.1", "h2", certs.ChallengeProtocol}
	cfg.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if s.isAPIHost(name.RequestHost(hello.ServerName)) {
			return forAPI, nil
		}
		return nil, nil
	}
	// The connection table owns this goroutine, which ends once the connection is passed to net/http or closed.
	return s.accept(l, secure, func(c *connection) { go s.handshake(c, cfg) })
}

// handshake completes TLS before net/http gets the connection, so that an
// http1Conn can wrap the decrypted stream.
func (s *Server) handshake(c *connection, cfg *tls.Config) {
	ctx, cancel := context.WithTimeout(c.ctx, s.cfg.HeaderTimeout)
	defer cancel()
	conn := tls.Server(c, cfg)
	err := conn.HandshakeContext(ctx)
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
		_, _ = io.WriteString(c, notTLSResponse) // A new socket takes this much without blocking.
	}
	switch protocol := conn.ConnectionState().NegotiatedProtocol; {
	case err != nil:
		s.cfg.Log.Debug("a TLS handshake failed", "client", c.address, "error", err)
		_ = c.Close()
	case protocol == certs.ChallengeProtocol:
		_ = conn.Close()
	case protocol == "h2":
		s.serveConn(conn)
	default:
		s.serveConn(secureHTTP1Conn{http1Conn: newHTTP1Conn(c, conn), conn: conn})
	}
}

// secureHTTP1Conn is an http1Conn that reports its TLS state to net/http.
type secureHTTP1Conn struct {
	*http1Conn
	conn *tls.Conn
}

func (h secureHTTP1Conn) ConnectionState() tls.ConnectionState { return h.conn.ConnectionState() }
