package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// timeout only keeps a broken test from hanging.
const timeout = 30 * time.Second

func bothProtocols() *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(true)
	p.SetUnencryptedHTTP2(true)
	return p
}

// serve runs h for both protocols, and returns its address.
func serve(t testing.TB, h http.Handler) string {
	s := httptest.NewUnstartedServer(h)
	s.Config.Protocols, s.Config.DisableGeneralOptionsHandler = bothProtocols(), true
	s.Start()
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

// serveRaw runs an app that speaks bytes, with a goroutine for each connection.
func serveRaw(t testing.TB, handle func(*net.TCPConn, *bufio.Reader)) string {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check.OK(t, err)
	var all sync.WaitGroup
	all.Go(func() {
		for conn, err := l.AcceptTCP(); err == nil; conn, err = l.AcceptTCP() {
			_ = conn.SetDeadline(time.Now().Add(timeout))
			all.Go(func() {
				defer func() { _ = conn.Close() }()
				handle(conn, bufio.NewReader(conn))
			})
		}
	})
	t.Cleanup(func() { _ = l.Close(); all.Wait() })
	return l.Addr().String()
}

func dialer(addr string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if errors.Is(err, syscall.ECONNREFUSED) {
			err = runner.ErrNotListening
		}
		return conn, err
	}
}

// front is a proxy for one app, with a gate that is always open.
type front struct {
	addr     string
	upstream *Upstream
	streams  chan func()
}

func (f *front) Target() *Upstream { return f.upstream }
func (f *front) Sent()             {}
func (f *front) Stream(end func()) { f.streams <- end }

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x, err := NewExchange(w, r)
	if err == nil {
		defer x.Close()
		err = x.Send(context.WithoutCancel(r.Context()), f)
	}
	switch {
	case errors.Is(err, ErrCutShort):
		panic(http.ErrAbortHandler)
	case errors.Is(err, ErrBadRequest):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		x.Responding()
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

func newFront(t testing.TB, app string, protocol manifest.Protocol) *front {
	f := &front{streams: make(chan func(), 100)}
	f.upstream = NewUpstream(Config{Dial: dialer(app), Protocol: protocol, MaxWait: timeout, Unreachable: func() {}})
	t.Cleanup(f.upstream.Close)
	f.addr = serve(t, f)
	return f
}

func newClient(t testing.TB, addr string, protocol manifest.Protocol) *http.Transport {
	client := NewTransport(protocol, dialer(addr))
	client.ExpectContinueTimeout = timeout
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// eachPath runs a test for each protocol from the visitor and to the app.
func eachPath(t *testing.T, test func(t *testing.T, in, out manifest.Protocol)) {
	protocols := []manifest.Protocol{manifest.HTTP, manifest.H2C}
	for _, in := range protocols {
		for _, out := range protocols {
			t.Run(string(in+" to "+out), func(t *testing.T) { test(t, in, out) })
		}
	}
}

func newRequest(t testing.TB, method, target string, body io.Reader) *http.Request {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, method, "http://app.test"+target, body)
	check.OK(t, err)
	return req
}

// sendRaw writes text to a new connection.
func sendRaw(t testing.TB, addr, text string) (*net.TCPConn, *bufio.Reader) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check.OK(t, conn.SetDeadline(time.Now().Add(timeout)))
	_, err = io.WriteString(conn, text)
	check.OK(t, err)
	return conn.(*net.TCPConn), bufio.NewReader(conn)
}

func readResponse(t testing.TB, r *bufio.Reader) (*http.Response, string) {
	t.Helper()
	resp, err := http.ReadResponse(r, nil)
	check.OK(t, err)
	body, err := io.ReadAll(resp.Body)
	check.OK(t, err)
	return resp, string(body)
}
