package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestEachLineArrivesBeforeTheNextIsWritten(t *testing.T) {
	eachPath(t, func(t *testing.T, in, out manifest.Protocol) {
		for _, contentType := range []string{"text/event-stream; charset=utf-8", "text/html", "application/x-ndjson"} {
			next := make(chan struct{})
			app := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", contentType)
				for n := range 3 {
					w.(http.Flusher).Flush() // The header goes first, alone.
					select {
					case <-next:
					case <-r.Context().Done():
					}
					_, _ = fmt.Fprintln(w, n)
				}
			}))
			resp, err := newClient(t, newFront(t, app, out).addr, in).RoundTrip(newRequest(t, "GET", "/", nil))
			check.OK(t, err)
			lines := bufio.NewReader(resp.Body)
			for n := range 3 {
				next <- struct{}{}
				if line, err := lines.ReadString('\n'); line != fmt.Sprintln(n) {
					t.Fatalf("%s: line %d is %q, %v", contentType, n, line, err)
				}
			}
			check.OK(t, resp.Body.Close())
		}
	})
}

func TestAppMayEchoABodyWhileStillReadingIt(t *testing.T) {
	sent := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	eachPath(t, func(t *testing.T, in, out manifest.Protocol) {
		app := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			_, _ = io.Copy(w, r.Body)
		}))
		client := newClient(t, newFront(t, app, out).addr, in)
		for _, body := range []io.Reader{bytes.NewReader(sent), io.MultiReader(bytes.NewReader(sent))} {
			resp, err := client.RoundTrip(newRequest(t, "POST", "/", body))
			check.OK(t, err)
			if got, err := io.ReadAll(resp.Body); !bytes.Equal(got, sent) {
				t.Fatalf("got %d bytes back of %d: %v", len(got), len(sent), err)
			}
		}
	})
}

func TestAppDecidesWhetherAnAnnouncedBodyIsSent(t *testing.T) {
	app := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refuse" {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	f := newFront(t, app, manifest.HTTP)
	head := "POST %s HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n"

	conn, r := sendRaw(t, f.addr, fmt.Sprintf(head, "/accept"))
	if resp, _ := readResponse(t, r); resp.StatusCode != http.StatusContinue {
		t.Fatalf("got %s, want 100", resp.Status)
	}
	_, _ = io.WriteString(conn, "hello")
	if _, body := readResponse(t, r); body != "hello" {
		t.Errorf("got %q", body)
	}

	_, r = sendRaw(t, f.addr, fmt.Sprintf(head, "/refuse"))
	resp, _ := readResponse(t, r)
	// The proxy gives an app only continueWait to answer, so on a slow machine a 100 rightly comes first.
	// The next test has no such limit, and accepts none.
	if resp.StatusCode == http.StatusContinue {
		resp, _ = readResponse(t, r)
	}
	if resp.StatusCode != http.StatusRequestEntityTooLarge || !resp.Close {
		t.Errorf("got %s with close %v, want 413 and the connection closed", resp.Status, resp.Close)
	}
}

func TestRefusedBodyIsNeverAskedFor(t *testing.T) {
	app := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) }))
	// The proxy waits for a remote upstream's answer however long that takes.
	f := &front{upstream: NewUpstream(Config{Dial: dialer(app), Protocol: manifest.HTTP, Remote: true, Unreachable: func() {}})}
	t.Cleanup(f.upstream.Close)
	_, r := sendRaw(t, serve(t, f), "POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n")
	if resp, _ := readResponse(t, r); resp.StatusCode != http.StatusRequestEntityTooLarge || !resp.Close {
		t.Errorf("got %s with close %v, want 413 and the connection closed", resp.Status, resp.Close)
	}
}

func TestBodyIsSentToAnAppThatIgnoresExpect(t *testing.T) {
	app := serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
		if req, err := http.ReadRequest(r); err == nil {
			body, _ := io.ReadAll(req.Body)
			_, _ = fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\n\r\n%s", body)
		}
	})
	req := newRequest(t, "POST", "/", strings.NewReader("hello"))
	req.Header.Set("Expect", "100-continue")
	resp, err := newClient(t, newFront(t, app, manifest.HTTP).addr, manifest.HTTP).RoundTrip(req)
	check.OK(t, err)
	if body, err := io.ReadAll(resp.Body); string(body) != "hello" || resp.Header["Content-Type"] != nil {
		t.Errorf("got %q, %v, with header %v", body, err, resp.Header)
	}
}

const upgradeRequest = "GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: %s\r\n\r\n"

// shouter upgrades, reads to the end, and only then answers.
func shouter(conn *net.TCPConn, r *bufio.Reader) {
	req, err := http.ReadRequest(r)
	if err != nil {
		return
	}
	if req.Header.Get("Upgrade") == "" {
		_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nnot upgraded")
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: Shout\r\n\r\nfirst;")
	heard, _ := io.ReadAll(r)
	_, _ = conn.Write(bytes.ToUpper(heard))
}

func TestTunnelKeepsEarlyBytesAndPassesOnAHalfClose(t *testing.T) {
	f := newFront(t, serveRaw(t, shouter), manifest.HTTP)
	conn, r := sendRaw(t, f.addr, fmt.Sprintf(upgradeRequest, "shout")+"early,")
	if resp, _ := readResponse(t, r); resp.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %s", resp.Status)
	}
	_, _ = io.WriteString(conn, "late")
	check.OK(t, conn.CloseWrite())
	if got, err := io.ReadAll(r); string(got) != "first;EARLY,LATE" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyTheUpgradeThatWasAskedForIsMade(t *testing.T) {
	f := newFront(t, serveRaw(t, shouter), manifest.HTTP)
	for protocol, want := range map[string]int{"websocket": http.StatusBadGateway, "h2c": http.StatusOK} {
		_, r := sendRaw(t, f.addr, fmt.Sprintf(upgradeRequest, protocol))
		if resp, _ := readResponse(t, r); resp.StatusCode != want {
			t.Errorf("%s: got %s, want %d", protocol, resp.Status, want)
		}
	}
}

func TestGateCanEndStreams(t *testing.T) {
	t.Run("tunnel", func(t *testing.T) {
		f := newFront(t, serveRaw(t, shouter), manifest.HTTP)
		_, r := sendRaw(t, f.addr, fmt.Sprintf(upgradeRequest, "shout"))
		readResponse(t, r)
		(<-f.streams)()
		if got, err := io.ReadAll(r); string(got) != "first;" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
	eachPath(t, func(t *testing.T, in, out manifest.Protocol) {
		f := newFront(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "Text/Event-Stream")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})), out)
		resp, err := newClient(t, f.addr, in).RoundTrip(newRequest(t, "GET", "/", nil))
		check.OK(t, err)
		(<-f.streams)()
		_, err = io.ReadAll(resp.Body)
		check.OK(t, err)
	})
}
