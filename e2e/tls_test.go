package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/torpor-host/torpor/internal/ingress/certs/certstest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

var spareAddresses atomic.Int32

// spareAddress returns an address on the node's host that is known before anything listens on it.
func (n *node) spareAddress() string {
	if runtime.GOOS != "linux" {
		return rig.OwnAddress()
	}
	host, _, _ := strings.Cut(n.Addr, ":")
	return fmt.Sprintf("%s:%d", host, 11000+spareAddresses.Add(1)) // These ports are below the range that the kernel gives out.
}

// entrance is an address at which visitors speak TLS.
type entrance struct {
	t     *testing.T
	addr  string
	roots *x509.CertPool
}

func (e entrance) port() string { return e.addr[strings.LastIndex(e.addr, ":")+1:] }

// certify writes cert.pem and key.pem in the node's directory.
func (n *node) certify(hosts ...string) (cert, key string, roots *x509.CertPool) {
	n.t.Helper()
	cert, key = filepath.Join(n.Dir, "cert.pem"), filepath.Join(n.Dir, "key.pem")
	roots, err := certstest.Write(cert, key, hosts...)
	check.OK(n.t, err)
	return cert, key, roots
}

// startTLSNode starts a node for apps.test that has a wildcard certificate of its own.
func startTLSNode(t *testing.T, flags ...string) (*node, entrance) {
	t.Helper()
	n := newNode(t, flags...)
	cert, key, roots := n.certify("*.apps.test")
	e := entrance{t: t, addr: n.spareAddress(), roots: roots}
	n.Flags = append(n.Flags, "--domain", "apps.test", "--https", e.addr, "--tls-cert", cert, "--tls-key", key)
	n.start()
	return n, e
}

// client offers HTTP/2 or else HTTP/1.1, and makes a connection for each request.
func (e entrance) client(http2 bool) *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: e.roots}, ForceAttemptHTTP2: http2, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, e.addr)
		},
	}}
}

func (e entrance) get(url string, headers ...string) reply {
	return fetch(e.t, e.client(true), url, headers...)
}

// fetch gets a URL with headers given as pairs, and follows no redirect.
func fetch(t *testing.T, client *http.Client, url string, headers ...string) reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	check.OK(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := client.Transport.RoundTrip(req)
	if err != nil {
		return reply{err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return reply{status: resp.StatusCode, header: resp.Header, body: string(body), err: err}
}

// shown returns the certificate that a handshake for a name gets, unverified, or nil.
func (e entrance) shown(serverName string) *x509.Certificate {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: waitTimeout}, "tcp", e.addr, &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0]
}

func TestHTTPSWakesAnAppInEitherProtocolAndHTTPRedirects(t *testing.T) {
	t.Parallel()
	n, e := startTLSNode(t)
	a := n.sleeper("blog")
	a.host = "blog.apps.test"
	url := "https://blog.apps.test:" + e.port()
	check.Contains(t, n.Output(), "for HTTPS on "+e.addr+",")
	check.Equal(t, "URL", *a.status().URL, url)
	check.Equal(t, "probe", a.await("probe", 1).detail, url+"/")

	r := a.post("/a%2Fb?c=d", "", "X-Forwarded-Proto", "https")
	answered(t, r, http.StatusPermanentRedirect, "https")
	check.Equal(t, "Location", r.header.Get("Location"), url+"/a%2Fb?c=d")
	answered(t, a.get("/.torpor/health"), http.StatusOK, "health")
	answered(t, n.get("other.apps.test"), http.StatusNotFound, "unknown-host")
	answered(t, e.get("https://other.apps.test/"), http.StatusNotFound, "unknown-host")
	answered(t, fetch(t, e.client(false), "http://blog.apps.test/"), http.StatusBadRequest, "bad-request")
	a.assertHistory("wake sleep")

	for _, http2 := range []bool{false, true} {
		check.Contains(t, served(t, fetch(t, e.client(http2), url+"/request")).body, "forwarded="+url)
		a.order("sleep")
	}
	check.Equal(t, "TORPOR_PUBLIC_URL", check.Decode[map[string]string](t, e.get(url+"/env").body)["TORPOR_PUBLIC_URL"], url)
	socket, _, err := websocket.Dial(t.Context(), url+"/socket", &websocket.DialOptions{HTTPClient: e.client(false)})
	check.OK(t, err)
	defer func() { _ = socket.CloseNow() }()
	assertEchoes(t, socket)
}

func TestOwnCertificateIsReloadedUnlessItIsBroken(t *testing.T) {
	t.Parallel()
	n, e := startTLSNode(t)
	const health = "https://any.apps.test/.torpor/health"
	check.Equal(t, "certificate of an unknown name", e.shown("a.b.apps.test"), nil)

	check.Write(t, n.Dir, "cert.pem", "-----BEGIN CERTIFICATE-----\nMIIB")
	eventually(t, "the node complains", func() bool { return strings.Contains(n.Output(), "the earlier certificate stays in use") })
	answered(t, e.get(health), http.StatusOK, "health")

	_, _, e.roots = n.certify("*.apps.test")
	eventually(t, "the new certificate is in use", func() bool { return e.get(health).err == nil })
	check.Equal(t, "has ordered certificates", check.Exists(filepath.Join(n.State(), "private", "certificates")), false)
}

func TestBadEdgeSettingsAreRefusedWithARemedy(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	cert, key, _ := n.certify("apps.test")
	for flags, want := range map[string]string{
		"--tls-cert CERT --tls-key KEY":                      "add --https",
		"--https 127.0.0.1:0 --tls-cert CERT":                "give each certificate its key",
		"--https 127.0.0.1:0 --tls-cert CERT --tls-key CERT": "cert.pem",
		"--https 127.0.0.1:0 --acme-root KEY":                "has no certificate",
		"--https 127.0.0.1:0 --acme-dns-hook CERT":           "cannot be run",
		"--api-host api.test":                                "only over TLS",
		"--access-log CERT/log":                              "--access-log",
		"--trusted-proxy 10.0.0.0/33":                        "not an address or a range",
		"--public-scheme ftp":                                "http or https",
	} {
		args := strings.Fields("serve --http 127.0.0.1:0 " + strings.NewReplacer("CERT", cert, "KEY", key).Replace(flags))
		check.Contains(t, n.exits(2, args...), want)
	}
}

func TestAPIHostIsNeverAnAppsOrServedInTheClear(t *testing.T) {
	t.Parallel()
	n, e := startTLSNode(t, "--api-host", "api.apps.test")
	check.Contains(t, n.exits(1, "deploy", n.app("api").dir), "--api-host")
	greedy := n.sleeper("greedy", `hosts = ["*.apps.test"]`)
	answered(t, n.send(http.MethodGet, "API.apps.test.", "/v1/instances", nil, "X-Forwarded-Proto", "https"), http.StatusForbidden, "https")
	if r := e.get("https://api.apps.test/v1/instances"); r.err != nil || r.reason() != "" || r.status/100 != 4 {
		t.Errorf("got %v; want the API's refusal", r)
	}
	greedy.assertHistory("wake sleep")
}

func TestGRPCStreamsBothWaysThroughTLS(t *testing.T) {
	t.Parallel()
	n, e := startTLSNode(t)
	server := filepath.Join(n.Dir, "source", "echo", "server")
	a := n.app("echo", `command = ["./server"]`, `protocol = "h2c"`, `ready.check = "tcp"`)
	// With the node's build flags, the server's dependencies are compiled already.
	check.OK(t, rig.Build(t.Context(), "e2e/testapp/grpcecho", server, buildFlags...))
	a.deploy()
	a.order("sleep")

	conn, err := grpc.NewClient("passthrough:///"+e.addr, grpc.WithAuthority("echo.apps.test"), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: e.roots})))
	check.OK(t, err)
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	for _, messages := range [][]string{{"one", strings.Repeat("large", 500_000), "three"}, {}} {
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test.Echo/Echo", grpc.WaitForReady(true))
		check.OK(t, err)
		var echo health.HealthCheckRequest
		for _, text := range messages {
			check.OK(t, stream.SendMsg(&health.HealthCheckRequest{Service: text}))
			check.OK(t, stream.RecvMsg(&echo))
			check.Equal(t, "is echoed", echo.GetService() == text, true)
		}
		check.OK(t, stream.CloseSend())
		check.Equal(t, "status", fmt.Sprint(stream.RecvMsg(&echo)), "rpc error: code = Aborted desc = that is all")
		check.Equal(t, "trailer", stream.Trailer().Get("count"), []string{fmt.Sprint(len(messages))})
	}
}
