package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func TestTargetArrivesAsTheVisitorWroteIt(t *testing.T) {
	for _, out := range []manifest.Protocol{manifest.HTTP, manifest.H2C} {
		f := newFront(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.Host+" "+r.RequestURI)
		})), out)
		for target, want := range map[string]string{
			"/q/%2F/x//y/?a=1;b=2": "", "/a/../b": "", "/%7e{x}|?%zz": "", "//x": "", "/?": "",
			"http://APP.TEST:8080/absolute?a": "/absolute?a",
		} {
			_, r := sendRaw(t, f.addr, "GET "+target+" HTTP/1.1\r\nHost: APP.TEST:8080\r\n\r\n")
			if _, got := readResponse(t, r); got != "APP.TEST:8080 "+cmp.Or(want, target) {
				t.Errorf("over %s, %s arrived as %s", out, target, got)
			}
		}
	}
}

func TestVisitorCannotSetTheNodesHeaders(t *testing.T) {
	f := newFront(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprint(w, r.Header, r.Trailer)
	})), manifest.HTTP)
	_, r := sendRaw(t, f.addr, "POST / HTTP/1.1\r\nHost: a\r\nTorpor-Schedule: x\r\ntorpor_schedule: x\r\nX_Forwarded_For: x\r\n"+
		"X-Forwarded-Port: 1\r\nX-Real-IP: x\r\nConnection: X-Forwarded-For\r\nTorporous: kept\r\nTransfer-Encoding: chunked\r\n\r\n"+
		"0\r\nTorpor-Schedule: x\r\nSum: 1\r\n\r\n")
	want := "map[Torporous:[kept] X-Forwarded-For:[127.0.0.1] X-Forwarded-Host:[a] X-Forwarded-Proto:[http]] map[Sum:[1]]"
	if _, got := readResponse(t, r); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

// fickle answers one request on each connection, and hangs up on the second
// after reading it. It returns how often it saw each target.
func fickle(t *testing.T) (addr string, seen func() map[string]int) {
	var mu sync.Mutex
	counts := make(map[string]int)
	addr = serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
		for n := range 2 {
			req, err := http.ReadRequest(r)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, req.Body)
			mu.Lock()
			counts[req.RequestURI]++
			mu.Unlock()
			if n == 0 {
				_, _ = io.WriteString(conn, okResponse)
			}
		}
	})
	return addr, func() map[string]int {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(counts)
	}
}

func TestConnectionClosedAsItIsReusedFailsNoGetAndRepeatsNoPost(t *testing.T) {
	app, seen := fickle(t)
	conn, r := sendRaw(t, newFront(t, app, manifest.HTTP).addr, "")
	for n := range 50 {
		_, _ = fmt.Fprintf(conn, "GET /get/%d HTTP/1.1\r\nHost: a\r\n\r\n", n)
		if resp, body := readResponse(t, r); resp.StatusCode != http.StatusOK {
			t.Fatalf("GET %d: %s %s", n, resp.Status, body)
		}
	}
	for n := range 50 {
		_, _ = fmt.Fprintf(conn, "POST /post/%d HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", n, n%3, "xx"[:n%3])
		readResponse(t, r)
	}
	replayed := 0
	for target, times := range seen() {
		if times > 1 && strings.HasPrefix(target, "/post") {
			t.Errorf("%s ran %d times", target, times)
		}
		replayed += times - 1
	}
	if replayed == 0 {
		t.Error("no connection was reused")
	}
}

func socketPair(t *testing.T) (*conn, net.Conn) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	check.OK(t, err)
	var ends [2]net.Conn
	for n, fd := range fds {
		f := os.NewFile(uintptr(fd), "pair")
		ends[n], err = net.FileConn(f)
		check.OK(t, errors.Join(err, f.Close()))
		t.Cleanup(func() { _ = ends[n].Close() })
	}
	return newConn(ends[0]), ends[1]
}

func TestPoolHandsOutOnlyConnectionsThatAreOpenQuietAndRecent(t *testing.T) {
	for what, tc := range map[string]struct {
		spoil func(ours *conn, theirs net.Conn)
		want  bool
	}{
		"sound":       {func(*conn, net.Conn) {}, true},
		"closed":      {func(_ *conn, theirs net.Conn) { _ = theirs.Close() }, false},
		"out of turn": {func(_ *conn, theirs net.Conn) { _, _ = io.WriteString(theirs, okResponse) }, false},
		"old":         {func(ours *conn, _ net.Conn) { ours.idleSince = time.Now().Add(-2 * timeout) }, false},
	} {
		ours, theirs := socketPair(t)
		ours.idleSince = time.Now()
		p := pool{idleTimeout: timeout, idle: []*conn{ours}}
		tc.spoil(ours, theirs)
		if got := p.get(0) != nil; got != tc.want {
			t.Errorf("%s: handed out is %v, want %v", what, got, tc.want)
		}
	}
}

func TestPostIsNeverRiskedOnAConnectionThatMayBeClosing(t *testing.T) {
	app, _ := fickle(t)
	conn, r := sendRaw(t, newFront(t, app, manifest.HTTP).addr, "")
	for _, method := range []string{"POST", "POST", "GET", "PUT", "GET", "GET", "DELETE", "PATCH"} {
		_, _ = io.WriteString(conn, method+" / HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n")
		if resp, body := readResponse(t, r); resp.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s %s", method, resp.Status, body)
		}
	}
}

func TestBurstIsNotLostToASmallBacklog(t *testing.T) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	check.OK(t, err)
	check.OK(t, errors.Join(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}), syscall.Listen(fd, 5)))
	file := os.NewFile(uintptr(fd), "listener")
	l, err := net.FileListener(file)
	check.OK(t, errors.Join(err, file.Close()))
	var app, visitors sync.WaitGroup
	defer app.Wait()
	defer func() { _ = l.Close() }()
	app.Go(func() { // One at a time, and slowly.
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				time.Sleep(time.Millisecond)
				_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n")
			}
			_ = conn.Close()
		}
	})
	client := newClient(t, newFront(t, l.Addr().String(), manifest.HTTP).addr, manifest.HTTP)
	var served atomic.Int32
	for range 200 {
		req := newRequest(t, "POST", "/", nil)
		visitors.Go(func() {
			if resp, err := client.RoundTrip(req); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
				served.Add(1)
			}
		})
	}
	visitors.Wait()
	if served.Load() != 200 {
		t.Errorf("%d of 200 were served", served.Load())
	}
}

func TestBrokenResponseIsNeverPassedOffAsWhole(t *testing.T) {
	const cutShort = 0
	for response, want := range map[string]int{
		"":                               http.StatusBadGateway,
		"garbage\r\n\r\n":                http.StatusBadGateway,
		"HTTP/1.1 099 Low\r\n\r\n":       http.StatusBadGateway,
		"HTTP/1.1 101 Unasked\r\n\r\n":   http.StatusBadGateway,
		"HTTP/1.1 200 OK\r\nContent-Len": http.StatusBadGateway,
		okResponse[:len(okResponse)-1]:   cutShort,
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n":             cutShort,
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 2*maxResponseHead) + "\r\n\r\n": http.StatusBadGateway,
	} {
		f := newFront(t, serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
			_, _ = http.ReadRequest(r)
			_, _ = io.WriteString(conn, response)
		}), manifest.HTTP)
		resp, err := newClient(t, f.addr, manifest.HTTP).RoundTrip(newRequest(t, "GET", "/", nil))
		check.OK(t, err)
		got := resp.StatusCode
		if _, err := io.ReadAll(resp.Body); err != nil {
			got = cutShort
		}
		if got != want {
			t.Errorf("%.40q: got %d, want %d", response, got, want)
		}
	}
}

func TestAppNeverTakesACutOffBodyForWhole(t *testing.T) {
	for _, rest := range []string{"Content-Length: 10\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"} {
		read := make(chan error, 1)
		f := newFront(t, serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(r.Body)
			read <- err
		})), manifest.HTTP)
		conn, r := sendRaw(t, f.addr, "POST / HTTP/1.1\r\nHost: a\r\n"+rest)
		check.OK(t, conn.CloseWrite())
		resp, _ := readResponse(t, r)
		if err := <-read; !errors.Is(err, io.ErrUnexpectedEOF) || resp.StatusCode != http.StatusBadRequest {
			t.Errorf("%q: the app read %v and the visitor got %s", rest, err, resp.Status)
		}
	}
}

func TestUnreadBodyIsNeverTakenForTheNextRequest(t *testing.T) {
	var mu sync.Mutex
	var targets []string
	f := newFront(t, serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
		if req, err := http.ReadRequest(r); err == nil {
			mu.Lock()
			targets = append(targets, req.RequestURI)
			mu.Unlock()
			_, _ = io.WriteString(conn, okResponse)
			_, _ = io.Copy(io.Discard, r)
		}
	}), manifest.HTTP)
	hidden := "GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n"
	conn, r := sendRaw(t, f.addr, fmt.Sprintf("POST /outer HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\nx", 1+len(hidden)))
	readResponse(t, r)
	_, _ = io.WriteString(conn, hidden)
	rest, _ := io.ReadAll(r)
	mu.Lock()
	defer mu.Unlock()
	if len(rest) > 0 || !slices.Equal(targets, []string{"/outer"}) {
		t.Errorf("the app saw %v, and the visitor then got %q", targets, rest)
	}
}

func TestStalledBodyIsGivenUpOn(t *testing.T) {
	f := newFront(t, serve(t, http.HandlerFunc(mirror)), manifest.HTTP)
	addr := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x, _ := NewExchange(w, r)
		defer x.Close()
		x.body.stall /= maxStall / time.Millisecond
		err := x.Send(context.WithoutCancel(r.Context()), f)
		x.Responding()
		_, _ = fmt.Fprint(w, errors.Is(err, ErrBadRequest))
	}))
	_, r := sendRaw(t, addr, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n")
	if _, body := readResponse(t, r); body != "true" {
		t.Errorf("it ended as a bad request: %s", body)
	}
}
