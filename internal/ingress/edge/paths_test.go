package edge

import (
	"context"
	"crypto/tls"
	"net"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/certs/certstest"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// remote is the edges that a request passes before it reaches its instance's edge, starting with the nearest to the instance.
// Each function puts an edge in front of a site, and returns the new site.
type remote []func(behind *site, settings string) *site

// eachPath runs a test for each path by which a request can come to an instance.
func eachPath(t *testing.T, test func(*testing.T, remote)) {
	for called, w := range map[string]remote{
		"direct":                      nil,
		"forwarded":                   {forwarder},
		"relayed":                     {oldProcess},
		"forwarded to an old process": {oldProcess, forwarder},
	} {
		t.Run(called, func(t *testing.T) {
			t.Parallel()
			test(t, w)
		})
	}
}

// newSite returns a site whose address is that of the path's first edge.
func (w remote) newSite(t *testing.T, settings string) *site {
	s := newSite(t, settings)
	front := s
	for _, putInFront := range w {
		front = putInFront(front, settings)
	}
	s.addr, s.accessLog = front.addr, front.accessLog
	return s
}

// oldProcess returns an edge whose gate leads to another edge's unix socket, as after an upgrade.
func oldProcess(behind *site, settings string) *site {
	path := behind.openRelay()
	front := newSite(behind.t, settings)
	front.gate.Open(behind.remote(func(ctx context.Context) (net.Conn, error) { return connect(ctx, "unix", path) }))
	return front
}

// forwarder returns the edge of a node that is not the instance's owner.
func forwarder(behind *site, settings string) *site {
	t, dir := behind.t, behind.t.TempDir()
	certFile, keyFile := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	roots, err := certstest.Write(certFile, keyFile, "owner.test")
	check.OK(t, err)
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	check.OK(t, err)
	l, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{cert}})
	check.OK(t, err)
	behind.serve(func() error { return behind.server.ServeRelay(peerListener{l}) })

	dialer := tls.Dialer{Config: &tls.Config{ServerName: "owner.test", RootCAs: roots}}
	to := owner{behind.remote(func(ctx context.Context) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", l.Addr().String()) })}
	return newSite(t, settings, func(cfg *Config) { cfg.Peers = to })
}

// remote returns an upstream that leads to the site's edge.
func (s *site) remote(dial func(context.Context) (net.Conn, error)) *proxy.Upstream {
	u := proxy.NewUpstream(proxy.Config{Dial: dial, Remote: true, Protocol: s.manifest.Protocol, Unreachable: func() {}})
	s.t.Cleanup(u.Close)
	return u
}

// owner routes to the one other node, which has every instance.
type owner struct{ upstream *proxy.Upstream }

func (o owner) Route(name.Instance) (proxy.Pass, string)                       { return o, "" }
func (owner) Agree(context.Context, string, func() (name.Instance, bool)) bool { return true }
func (o owner) Target() *proxy.Upstream                                        { return o.upstream }
func (owner) Sent()                                                            {}
func (owner) Stream(func())                                                    {}

// peerListener hides its connections' TLS, as a cluster's does.
type peerListener struct{ net.Listener }

func (l peerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return peerConn{conn}, nil
}

type peerConn struct{ net.Conn }

func (c peerConn) NetConn() net.Conn { return c.Conn.(*tls.Conn).NetConn() }
func (c peerConn) CloseWrite() error { return c.Conn.(*tls.Conn).CloseWrite() }
