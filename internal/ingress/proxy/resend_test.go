package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/wait"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// rebuff is how an app ends a stream without answering.
type rebuff func(f *http2.Framer, stream uint32) error

func goAway(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) }

func reset(code http2.ErrCode) rebuff {
	return func(f *http2.Framer, stream uint32) error { return f.WriteRSTStream(stream, code) }
}

// greetH2C begins an app's side of a connection, which ends with the test.
func greetH2C(t *testing.T, conn net.Conn, r *bufio.Reader) (*http2.Framer, error) {
	context.AfterFunc(t.Context(), func() { _ = conn.Close() }) // The proxy may not yet take it for idle.
	f := http2.NewFramer(conn, r)
	_, err := r.Discard(len(http2.ClientPreface))
	return f, errors.Join(err, f.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 20}), f.WriteWindowUpdate(0, 1<<20))
}

// serveRebuffing runs an h2c app that reads each request whole, and rebuffs the first few.
// It answers a later one with 200 if it has the body that it wants.
func serveRebuffing(t *testing.T, how rebuff, times int32, want string) (addr string, offers *atomic.Int32) {
	const status200, status500 = 0x88, 0x8e // in HPACK's static table
	offers = new(atomic.Int32)
	return serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
		f, err := greetH2C(t, conn, r)
		got := ""
		for err == nil {
			var frame http2.Frame
			frame, err = f.ReadFrame()
			data, ok := frame.(*http2.DataFrame)
			if !ok {
				continue
			}
			got += string(data.Data())
			if !data.StreamEnded() {
				continue
			}
			answer := http2.HeadersFrameParam{StreamID: data.StreamID, BlockFragment: []byte{status500}, EndHeaders: true, EndStream: true}
			if got == want {
				answer.BlockFragment[0] = status200
			}
			got = ""
			if offers.Add(1) <= times {
				err = how(f, data.StreamID)
			} else {
				err = f.WriteHeaders(answer)
			}
		}
	}), offers
}

func TestPostIsSentAgainOnlyIfAnH2CAppDidNothingWithIt(t *testing.T) {
	for what, c := range map[string]struct {
		how           rebuff
		times, offers int32
		size, status  int
	}{
		"it retires the connection": {goAway, 1, 2, 10, http.StatusOK},
		"it does so twice":          {goAway, 2, 3, maxResent, http.StatusOK},
		"it refuses the stream":     {reset(http2.ErrCodeRefusedStream), 1, 2, 10, http.StatusOK},
		"it always does":            {reset(http2.ErrCodeRefusedStream), 100, maxSends, 10, http.StatusBadGateway},
		"too much has been sent":    {goAway, 1, 1, maxResent + 1, http.StatusBadGateway},
		"it finds a protocol error": {reset(http2.ErrCodeProtocol), 1, 1, 10, http.StatusBadGateway},
		"it fails":                  {reset(http2.ErrCodeInternal), 1, 1, 10, http.StatusBadGateway},
	} {
		for _, in := range []manifest.Protocol{manifest.HTTP, manifest.H2C} {
			t.Run(what+" over "+string(in), func(t *testing.T) {
				body := strings.Repeat("abcdefg", c.size)[:c.size]
				app, offers := serveRebuffing(t, c.how, c.times, body)
				client := newClient(t, newFront(t, app, manifest.H2C).addr, in)
				resp, err := client.RoundTrip(newRequest(t, http.MethodPost, "/", strings.NewReader(body)))
				check.OK(t, err)
				said, err := io.ReadAll(resp.Body)
				check.OK(t, errors.Join(err, resp.Body.Close()))
				if resp.StatusCode != c.status || offers.Load() != c.offers {
					t.Errorf("got %d %q after %d offers, want %d after %d", resp.StatusCode, said, offers.Load(), c.status, c.offers)
				}
			})
		}
	}
}

// successor is a front whose app is replaced once it cannot be reached.
type successor struct {
	*front
	next *Upstream
}

func (s *successor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x, err := NewExchange(w, r)
	if err == nil {
		defer x.Close()
		if err = x.Send(r.Context(), s); errors.Is(err, ErrUnreachable) {
			s.upstream = s.next
			err = x.Send(r.Context(), s)
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

func TestNextLaunchGetsTheWholeBodyThatOneWhichLeftDidNotTake(t *testing.T) {
	const body = "all of the body"
	echo := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got, _ := io.ReadAll(r.Body) // An error shows as a short echo.
		_, _ = w.Write(got)
	}))
	eachPath(t, func(t *testing.T, first, second manifest.Protocol) {
		for _, length := range []int64{int64(len(body)), -1} {
			leaver, _ := serveRebuffing(t, goAway, 1, body)
			var dials atomic.Int32
			leaving := NewUpstream(Config{Protocol: first, MaxWait: timeout, Unreachable: func() {}, Dial: func(ctx context.Context) (net.Conn, error) {
				if first == manifest.H2C && dials.Add(1) == 1 {
					return dialer(leaver)(ctx)
				}
				return nil, runner.ErrNotListening
			}})
			t.Cleanup(leaving.Close)
			edge := serve(t, &successor{front: &front{upstream: leaving}, next: newFront(t, echo, second).upstream})
			req := newRequest(t, http.MethodPost, "/", strings.NewReader(body))
			req.ContentLength = length
			resp, err := newClient(t, edge, manifest.HTTP).RoundTrip(req)
			check.OK(t, err)
			got, err := io.ReadAll(resp.Body)
			check.OK(t, errors.Join(err, resp.Body.Close()))
			if string(got) != body {
				t.Errorf("with a length of %d: got %s %q", length, resp.Status, got)
			}
		}
	})
}

func TestBodyThatIsCutOffIsNotSentAgain(t *testing.T) {
	var offers atomic.Int32
	turned := make(chan struct{}, 1)
	app := serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
		f, err := greetH2C(t, conn, r)
		for err == nil {
			var frame http2.Frame
			switch frame, err = f.ReadFrame(); frame := frame.(type) {
			case *http2.HeadersFrame:
				offers.Add(1)
			case *http2.DataFrame:
				err = errors.Join(f.WriteRSTStream(frame.StreamID, http2.ErrCodeRefusedStream), f.WritePing(false, [8]byte{}))
			case *http2.PingFrame: // So the proxy has read the refusal.
				wait.Notify(turned)
			}
		}
	})
	conn, replies := sendRaw(t, newFront(t, app, manifest.H2C).addr, "POST / HTTP/1.1\r\nHost: app\r\nContent-Length: 9\r\n\r\npart")
	select {
	case <-turned:
	case <-time.After(timeout):
		t.Fatal("the app did not get the request")
	}
	check.OK(t, conn.CloseWrite())
	resp, err := http.ReadResponse(replies, nil)
	check.OK(t, err)
	check.OK(t, resp.Body.Close())
	if resp.StatusCode != http.StatusBadRequest || offers.Load() != 1 {
		t.Errorf("got %s after %d offers", resp.Status, offers.Load())
	}
}

// deadlineWriter remembers the deadlines that it was given.
type deadlineWriter struct {
	http.ResponseWriter
	deadlines []time.Time
}

func (w *deadlineWriter) SetReadDeadline(at time.Time) error {
	w.deadlines = append(w.deadlines, at)
	return nil
}

func TestBodyHasADeadlineOnlyWhileItIsRead(t *testing.T) {
	w, part := new(deadlineWriter), make([]byte, 2)
	b := body{source: strings.NewReader("body"), control: *http.NewResponseController(w), stall: maxStall}
	for range 2 {
		w.deadlines = nil
		if _, err := b.Read(part); err != nil || string(part) != "bo" {
			t.Fatalf("read %q and %v", part, err)
		}
		b.unread([]byte("bo"))
		if len(w.deadlines) != 2 || w.deadlines[0].IsZero() || !w.deadlines[1].IsZero() {
			t.Fatalf("the deadlines were %v, want one and then none", w.deadlines)
		}
	}
}
