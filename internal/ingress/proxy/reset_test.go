package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// unacceptedConn is a connection in the backlog of a listener that closes after it has taken a number of writes.
type unacceptedConn struct {
	net.Conn
	listener net.Listener
	writes   int
}

func (d *unacceptedConn) Write(p []byte) (int, error) {
	if d.writes == 0 {
		d.die()
	}
	n, err := d.Conn.Write(p)
	d.writes--
	if d.writes == 0 {
		d.die()
	}
	return n, err
}

// die returns once the reset has arrived, and leaves it to be found.
func (d *unacceptedConn) die() {
	_ = d.listener.Close()
	if raw, err := d.Conn.(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			for err = unix.EINTR; errors.Is(err, unix.EINTR); {
				_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
			}
		})
	}
}

// dying returns the upstream of a launch that accepts nothing, and is gone after a number of writes.
func dying(t *testing.T, network string, protocol manifest.Protocol, writes int) *Upstream {
	addr := "127.0.0.1:0"
	if network == "unix" {
		t.Chdir(t.TempDir()) // A socket's path must be short.
		addr = "app"
	}
	l, err := net.Listen(network, addr)
	check.OK(t, err)
	t.Cleanup(func() { _ = l.Close() })
	u := NewUpstream(Config{Protocol: protocol, MaxWait: timeout, Unreachable: func() {}, Dial: func(ctx context.Context) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, l.Addr().String())
		if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
			err = runner.ErrNotListening
		}
		return &unacceptedConn{Conn: conn, listener: l, writes: writes}, err
	}})
	t.Cleanup(u.Close)
	return u
}

// statusOf makes a request, with a body if it is a POST.
func statusOf(t *testing.T, edge, method string) (int, string) {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("body")
	}
	resp, err := newClient(t, edge, manifest.HTTP).RoundTrip(newRequest(t, method, "/", body))
	check.OK(t, err)
	said, err := io.ReadAll(resp.Body)
	check.OK(t, errors.Join(err, resp.Body.Close()))
	return resp.StatusCode, string(said)
}

func TestRequestInTheBacklogOfADyingLaunchGoesToTheNextIfThatIsSafe(t *testing.T) {
	for what, c := range map[string]struct {
		method         string
		protocol       manifest.Protocol
		writes, status int
	}{
		"GET, unsent":               {http.MethodGet, manifest.HTTP, 0, http.StatusOK},
		"GET, sent":                 {http.MethodGet, manifest.HTTP, 1, http.StatusOK},
		"POST, sent":                {http.MethodPost, manifest.HTTP, 1, http.StatusBadGateway},
		"POST, unsent":              {http.MethodPost, manifest.HTTP, 0, http.StatusOK},
		"h2c GET, with no preface":  {http.MethodGet, manifest.H2C, 0, http.StatusOK},
		"h2c GET, unsent":           {http.MethodGet, manifest.H2C, 1, http.StatusOK},
		"h2c GET, sent":             {http.MethodGet, manifest.H2C, 2, http.StatusOK},
		"h2c POST, with no preface": {http.MethodPost, manifest.H2C, 0, http.StatusOK},
		"h2c POST, sent":            {http.MethodPost, manifest.H2C, 3, http.StatusBadGateway},
	} {
		for _, network := range []string{"tcp", "unix"} {
			t.Run(what+" over "+network, func(t *testing.T) {
				next := newFront(t, serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), c.protocol)
				edge := serve(t, &successor{front: &front{upstream: dying(t, network, c.protocol, c.writes)}, next: next.upstream})
				if status, said := statusOf(t, edge, c.method); status != c.status {
					t.Errorf("got %d %q, want %d", status, said, c.status)
				}
			})
		}
	}
}

// The transport gives these requests a different error from the request whose write failed.
func TestGetsThatShareAConnectionInTheBacklogAreAllSentAgain(t *testing.T) {
	u := dying(t, "tcp", manifest.H2C, 2)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			x, err := NewExchange(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
			if err == nil {
				defer x.Close()
				err = x.Send(t.Context(), &front{upstream: u})
			}
			if !errors.Is(err, ErrUnreachable) {
				t.Errorf("got %v, want %v", err, ErrUnreachable)
			}
		})
	}
	all.Wait()
}

func TestGetIsNotSentAgainToAnH2CAppThatMayHaveReadIt(t *testing.T) {
	var sends atomic.Int32
	app := serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
		f, err := greetH2C(t, conn, r)
		for asked, heard := false, false; err == nil && (!asked || !heard); {
			var frame http2.Frame
			switch frame, err = f.ReadFrame(); frame := frame.(type) {
			case *http2.HeadersFrame:
				asked = true
				sends.Add(1)
			case *http2.SettingsFrame:
				heard = heard || frame.IsAck()
			}
		}
		_ = conn.SetLinger(0)
	})
	if status, said := statusOf(t, newFront(t, app, manifest.H2C).addr, http.MethodGet); status != http.StatusBadGateway || sends.Load() != 1 {
		t.Errorf("got %d %q after %d sends, want 502 after 1", status, said, sends.Load())
	}
}

func TestGetIsSentAgainOnlyAfterAResetWithNoAnswerAndNotForEver(t *testing.T) {
	for what, c := range map[string]struct {
		says   string
		resets bool
		sends  int32
	}{
		"the app resets":         {"", true, 1 + maxResets},
		"it reads and closes":    {"", false, 1},
		"it resets after a hint": {"HTTP/1.1 103 Early Hints\r\n\r\n", true, 1},
	} {
		t.Run(what, func(t *testing.T) {
			var sends atomic.Int32
			app := serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
				if _, err := http.ReadRequest(r); err == nil {
					sends.Add(1)
					_, _ = io.WriteString(conn, c.says)
				}
				if c.resets {
					_ = conn.SetLinger(0)
				}
			})
			status, said := statusOf(t, newFront(t, app, manifest.HTTP).addr, http.MethodGet)
			if status != http.StatusBadGateway || sends.Load() != c.sends {
				t.Errorf("got %d %q after %d sends, want 502 after %d", status, said, sends.Load(), c.sends)
			}
		})
	}
}
