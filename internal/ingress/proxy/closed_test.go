package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// lateConn keeps its end from its reader until it is written to again, as if the reader had yet to be scheduled.
type lateConn struct {
	net.Conn
	ended   chan struct{}
	written chan struct{}
	once    sync.Once
}

func (c *lateConn) NetConn() net.Conn { return c.Conn }

func (c *lateConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		close(c.ended)
		<-c.written
	}
	return n, err
}

func (c *lateConn) Write(p []byte) (int, error) {
	select {
	case <-c.ended:
		defer c.once.Do(func() { close(c.written) })
	default:
	}
	return c.Conn.Write(p)
}

func TestPostIsSentAgainIfAnH2CAppHadClosedTheConnectionFirst(t *testing.T) {
	app := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	app.Config.Protocols = bothProtocols()
	app.Start()
	defer app.Close()
	dial := dialer(app.Listener.Addr().String())
	socket, err := dial(t.Context())
	check.OK(t, err)
	first := &lateConn{Conn: socket, ended: make(chan struct{}), written: make(chan struct{})}
	unused := make(chan net.Conn, 1)
	unused <- first
	f := &front{upstream: NewUpstream(Config{Protocol: manifest.H2C, MaxWait: timeout, Dial: func(ctx context.Context) (net.Conn, error) {
		select {
		case conn := <-unused:
			return conn, nil
		default:
			return dial(ctx)
		}
	}})}
	defer f.upstream.Close()
	client := newClient(t, serve(t, f), manifest.HTTP)
	post := func(text string) {
		resp, err := client.RoundTrip(newRequest(t, "POST", "/", strings.NewReader(text)))
		check.OK(t, err)
		defer func() { _ = resp.Body.Close() }()
		if got, _ := io.ReadAll(resp.Body); string(got) != text {
			t.Fatalf("got %s %q, want %q", resp.Status, got, text)
		}
	}
	post("first")
	app.CloseClientConnections()
	<-first.ended
	post("second")
}
