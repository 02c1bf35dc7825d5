package edge

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/static"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// versatile is an app with a route for each kind of request.
func versatile(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/events":
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: first\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case "/socket":
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		if kind, message, err := conn.Read(r.Context()); err == nil {
			_ = conn.Write(r.Context(), kind, message)
		}
	case "/call": // Like a gRPC stream, it answers each message and ends with a trailer.
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			_, _ = fmt.Fprintln(w, lines.Text())
			w.(http.Flusher).Flush()
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	default:
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "%x %s", sha256.Sum256(body), r.Trailer.Get("Sum"))
	}
}

// visit makes one request, and returns an error unless the response is right.
type visit func(context.Context, *http.Client) error

func upload(size int, adjust func(*http.Request)) visit {
	return func(ctx context.Context, client *http.Client) error {
		body := strings.Repeat("x", size)
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://app.test/", strings.NewReader(body))
		adjust(req)
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		return expectText(resp.Body, fmt.Sprintf("%x %s", sha256.Sum256([]byte(body)), req.Trailer.Get("Sum")))
	}
}

func expectText(from io.Reader, want string) error {
	got := make([]byte, len(want))
	n, err := io.ReadFull(from, got)
	if string(got) != want {
		return fmt.Errorf("got %q and %w, want %q", got[:n], err, want)
	}
	return nil
}

func readEvent(ctx context.Context, client *http.Client) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://app.test/events", nil)
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	return expectText(resp.Body, "data: first\n")
}

func useWebSocket(ctx context.Context, client *http.Client) error {
	conn, _, err := websocket.Dial(ctx, "ws://app.test/socket", &websocket.DialOptions{HTTPClient: client})
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	_ = conn.Write(ctx, websocket.MessageText, []byte("hello")) // The read reports a failure.
	_, message, err := conn.Reader(ctx)
	if err != nil {
		return err
	}
	return expectText(message, "hello")
}

// streamCall sends its second message only once it has the answer to its first.
func streamCall(ctx context.Context, client *http.Client) error {
	later, send := io.Pipe()
	defer func() { _ = send.Close() }()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://app.test/call", io.MultiReader(strings.NewReader("one\n"), later))
	req.Header.Set("Te", "trailers")
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if err := expectText(resp.Body, "one\n"); err != nil {
		return err
	}
	_, _ = io.WriteString(send, "two\n")
	_ = send.Close()
	if rest, err := io.ReadAll(resp.Body); string(rest) != "two\n" || resp.Trailer.Get("Grpc-Status") != "0" {
		return fmt.Errorf("got %q and %w, with the trailer %v", rest, err, resp.Trailer)
	}
	return nil
}

// client returns a client that speaks the app's own protocol to the site.
func (s *site) client() *http.Client {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", s.addr)
		},
		ExpectContinueTimeout: timeout,
	}
	if s.manifest.Protocol == "h2c" {
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
	}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func TestEveryKindOfRequestIsDeliveredOnceInEveryPhase(t *testing.T) {
	asItIs := func(*http.Request) {}
	uploads := []visit{
		upload(0, asItIs), upload(100, asItIs), upload(300_000, asItIs),
		upload(100, func(r *http.Request) { r.Header.Set("Expect", "100-continue") }),
		upload(100_000, func(r *http.Request) { r.ContentLength, r.Trailer = -1, http.Header{"Sum": {"1"}} }),
		readEvent,
	}
	eachPath(t, func(t *testing.T, w remote) {
		for protocol, special := range map[string]visit{"http": useWebSocket, "h2c": streamCall} {
			visits := append([]visit{special}, uploads...)
			for _, phase := range []string{"awake", "asleep", "between launches", "just died"} {
				t.Run(protocol+" "+phase, func(t *testing.T) {
					t.Parallel()
					w.newSite(t, fmt.Sprintf("protocol = %q", protocol)).deliverAll(phase, visits)
				})
			}
		}
	})
}

func (s *site) deliverAll(phase string, visits []visit) {
	var deliveries atomic.Int32
	app := func(w http.ResponseWriter, r *http.Request) {
		deliveries.Add(1)
		versatile(w, r)
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), timeout)
	defer cancel()
	client := s.client()
	switch phase {
	case "awake":
		s.open(app)
	case "between launches": // The requests then meet connections that have been used.
		s.open(versatile)
		check.OK(s.t, visits[1](ctx, client))
		s.gate.Close(0)
	case "just died":
		s.openTo(func(context.Context) (net.Conn, error) { return nil, runner.ErrNotListening })
	}
	var all sync.WaitGroup
	for n, v := range visits {
		all.Go(func() {
			if err := v(ctx, client); err != nil {
				s.t.Errorf("request %d: %v", n, err)
			}
		})
	}
	defer all.Wait()
	if phase != "awake" {
		s.await(len(visits), 0)
		s.open(app)
	}
	all.Wait()
	s.await(0, 0)
	if got := int(deliveries.Load()); got != len(visits) {
		s.t.Errorf("the app got %d requests, want %d", got, len(visits))
	}
}

func TestAnotherEdgeDoesNotAskForTheBodyHoweverLongTheWait(t *testing.T) {
	for _, protocol := range []string{"http", "h2c"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			s := remote{forwarder}.newSite(t, fmt.Sprintf("protocol = %q\nwake.max_wait = '600ms'", protocol))
			s.expect(s.send("POST /", "Expect: 100-continue\nContent-Length: 5\n", ""), 503, "wake-timeout", "")
		})
	}
}

// openRaw opens the gate to an app that answers each connection's first request with a text, and hangs up.
// It returns the heads that the app gets.
func (s *site) openRaw(response string) <-chan string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check.OK(s.t, err)
	heads := make(chan string, 100)
	var app sync.WaitGroup
	app.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_ = conn.SetDeadline(time.Now().Add(timeout))
			// The proxy takes a slow connect for a full backlog, and tries again. The kernel may have
			// completed the attempt that it gave up, which then arrives here with no request on it.
			if head := readHead(bufio.NewReader(conn)); head != "" {
				heads <- head
			}
			_, _ = io.WriteString(conn, strings.ReplaceAll(response, "\n", "\r\n"))
			_ = conn.Close()
		}
	})
	s.t.Cleanup(func() {
		_ = l.Close()
		app.Wait()
	})
	s.openTo(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
	})
	return heads
}

// readHead returns a head as it was sent, with plain newlines.
func readHead(r *bufio.Reader) (head string) {
	for {
		line, err := r.ReadString('\n')
		if err != nil || line == "\r\n" {
			return strings.ReplaceAll(head, "\r", "")
		}
		head += line
	}
}

func assertLines(t *testing.T, head, lines string) {
	t.Helper()
	for line := range strings.Lines(lines) {
		if !strings.Contains("\n"+head, "\n"+line) {
			t.Errorf("%q is not in:\n%s", line, head)
		}
	}
}

func TestHeadersKeepTheirSpellingBothWays(t *testing.T) {
	const asked, answered = "SOAPAction: a\nx-amz-meta-b: c\nX-Plain: d\n", "ETag: \"e\"\nWWW-Authenticate: f\nx-lower: g\n"
	eachPath(t, func(t *testing.T, w remote) {
		s := w.newSite(t, "")
		heads := s.openRaw("HTTP/1.1 103 Early Hints\nlink: </a>\n\nHTTP/1.1 200 OK\ncontent-length: 0\nconnection: close\n" + answered + "\n")
		conn := s.dial("tcp", s.addr)
		r := bufio.NewReader(conn)
		for _, headers := range []string{asked, strings.ToUpper(asked)} {
			ask(conn, "GET /", headers, "")
			assertLines(t, <-heads, headers)
			assertLines(t, readHead(r), "link: </a>\n")
			head := readHead(r)
			assertLines(t, head, answered)
			if strings.Count(strings.ToLower(head), "content-length") != 1 || strings.Contains(head, "chunked") {
				t.Errorf("the body is framed twice:\n%s", head)
			}
		}
	})
}

func TestWellKnownHeaderFromHTTP2GetsItsUsualSpelling(t *testing.T) {
	s := newSite(t, "")
	heads := s.openRaw("HTTP/1.1 204 No Content\n\n")
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.addr, nil)
	req.Host, req.Header["Soapaction"] = "app.test", []string{"a"}
	resp, err := transport.RoundTrip(req)
	check.OK(t, err)
	_ = resp.Body.Close()
	assertLines(t, <-heads, "SOAPAction: a\n")
}

// oneDir uses one directory for every release and every instance.
type oneDir string

func (d oneDir) ReleaseDir(name.App, name.ID) string   { return string(d) }
func (d oneDir) DataDir(name.Instance, name.ID) string { return string(d) }

func TestEdgesOwnHeadersHaveTheirUsualSpelling(t *testing.T) {
	dir := t.TempDir()
	check.OK(t, os.WriteFile(filepath.Join(dir, "a.txt"), nil, 0o644))
	const settings = "access.basic_auth = ['a:{SHA}hvfkN/qlp/zhXR3cuerq6jd2Z7g=']\n[[static]]\ndir = '.'"
	s := newSite(t, settings, func(cfg *Config) { cfg.Static = static.New(oneDir(dir)) })
	for headers, want := range map[string]string{"": "WWW-Authenticate: ", "Authorization: Basic YTph\n": "ETag: "} {
		assertLines(t, readHead(bufio.NewReader(s.send("GET /a.txt", headers, ""))), want)
	}
}

func TestUpgradeRequiredNamesItsProtocol(t *testing.T) {
	eachPath(t, func(t *testing.T, w remote) {
		s := w.newSite(t, "")
		s.openRaw("HTTP/1.1 426 Upgrade Required\nConnection: Upgrade\nUpgrade: websocket\nContent-Length: 0\n\n")
		assertLines(t, readHead(bufio.NewReader(s.send("GET /", "", ""))), "Upgrade: websocket\nConnection: Upgrade\n")
	})
}

func TestSwitchReachesTheVisitorThoughItsStreamEndsAtOnce(t *testing.T) {
	const switched = "HTTP/1.1 101 Switching Protocols\nConnection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Accept: a\n"
	eachPath(t, func(t *testing.T, w remote) {
		s := w.newSite(t, "")
		heads := s.openRaw(switched + "\ngoodbye")
		for n := range 30 {
			if n == 20 { // From now on it is the gate that ends them, as during a deploy.
				pass := s.gate.Enter(true)
				s.gate.EndStreams(pass.Target())
				pass.Leave()
			}
			conn := s.send("GET /", "Connection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Key: k\n", "")
			assertLines(t, <-heads, "Sec-WebSocket-Key: k\n")
			r := bufio.NewReader(conn)
			assertLines(t, readHead(r), switched)
			check.OK(t, expectText(r, "goodbye"))
			_ = conn.Close()
		}
	})
}

func TestEarlyHintsDoNotEraseTheEdgesOwnClose(t *testing.T) {
	s := newSite(t, "")
	s.openRaw("HTTP/1.1 103 Early Hints\nLink: </a>\n\nHTTP/1.1 200 OK\nContent-Length: 0\nConnection: close\n\n")
	conn := s.dial("tcp", s.addr)
	s.awaitPeers("quiet", 1, (*connection).isQuiet)
	s.server.stopAccepting()
	ask(conn, "GET /", "", "")
	r := bufio.NewReader(conn)
	if hints := readHead(r); hints != "HTTP/1.1 103 Early Hints\nLink: </a>\n" {
		t.Errorf("the hints are:\n%s", hints)
	}
	assertLines(t, readHead(r), "HTTP/1.1 200 OK\nConnection: close\n")
}
