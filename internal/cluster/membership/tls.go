package membership

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
)

// Service is one of the protocols that the peer listener carries. A client chooses it by ALPN.
type Service string

// The services that the node provides.
const (
	Edge Service = "torpor-edge"
	API  Service = "torpor-api"
)

// The services that this package provides.
const (
	reports Service = "torpor-report"
	joins   Service = "torpor-join" // the only service that is open to non-members
)

// A TLS 1.3 client finishes its handshake before the server has checked its
// certificate. So the server then sends one of these bytes.
const (
	admitted byte = iota + 1
	unknown
	leaving
)

var (
	errUnknown   = errors.New("it does not count this node as a member of its cluster")
	errLeaving   = errors.New("it is not taking such connections now")
	errOtherNode = errors.New("whatever answers there does not have that node's key")
)

// selfSigned returns a certificate whose only purpose is to carry a key. Peers check nothing else in it.
func selfSigned(key ed25519.PrivateKey) (tls.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make the node's certificate: %w", err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}

// keyOf returns the key that the other side has proved it holds, or nil if that is not an Ed25519 key.
func keyOf(state tls.ConnectionState) ed25519.PublicKey {
	key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return key
}

func serverConfig(own tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAnyClientCert,
		NextProtos: []string{string(Edge), string(API), string(reports), string(joins)}, SessionTicketsDisabled: true,
	}
}

// connect connects to a service. It fails unless expects accepts the server's
// key, and the server admits this client.
func connect(ctx context.Context, own tls.Certificate, address string, s Service, expects func(ed25519.PublicKey) bool) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, exchangeTimeout, errors.New("it did not answer in time"))
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	secure := tls.Client(raw, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, NextProtos: []string{string(s)},
		InsecureSkipVerify: true, // VerifyConnection checks the key instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !expects(keyOf(state)) {
				return errOtherNode
			}
			return nil
		},
	})
	var verdict [1]byte
	_, err = io.ReadFull(secure, verdict[:])
	switch {
	case !keep():
		return nil, context.Cause(ctx)
	case err != nil:
	case verdict[0] == admitted:
		return secure, nil
	case verdict[0] == unknown:
		err = errUnknown
	default:
		err = errLeaving
	}
	_ = raw.Close() // Nothing has been sent.
	return nil, err
}
