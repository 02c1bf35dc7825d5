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

	"golang.org/x/net/http2"

	"github.com/torpor-host/torpor/internal/manifest"
)

// rebuff is how an app ends a stream without answering.
type rebuff func(f *http2.Framer, stream uint32) error

func goAway(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) }

func reset(code http2.ErrCode) rebuff {
	return func(f *http2.Framer, stream uint32) error { return f.WriteRSTStream(stream, code) }
}

// serveRebuffing runs an h2c app that reads each request whole, and rebuffs the first few.
// It answers a later one with 200 if it has the body that it wants.
func serveRebuffing(t *testing.T, how rebuff, times int32, want string) (addr string, offers *atomic.Int32) {
	const status200, status500 = 0x88, 0x8e // in HPACK's static table
	offers = new(atomic.Int32)
	return serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
		context.AfterFunc(t.Context(), func() { _ = conn.Close() }) // The proxy may not yet take it for idle.
		f, got := http2.NewFramer(conn, r), ""
		_, err := r.Discard(len(http2.ClientPreface))
		err = errors.Join(err, f.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 20}), f.WriteWindowUpdate(0, 1<<20))
		for err == nil {
			var frame http2.Frame
			frame, err = f.ReadFrame()
			data, ok := frame.(*http2.DataFrame)
			if !ok {
				continue
			} else if got += string(data.Data()); !data.StreamEnded() {
				continue
			}
			answer := http2.HeadersFrameParam{StreamID: data.StreamID, BlockFragment: []byte{status500}, EndHeaders: true, EndStream: true}
			if got == want {
				answer.BlockFragment[0] = status200
			}
			if got = ""; offers.Add(1) <= times {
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
				check(t, err)
				said, err := io.ReadAll(resp.Body)
				check(t, errors.Join(err, resp.Body.Close()))
				if resp.StatusCode != c.status || offers.Load() != c.offers {
					t.Errorf("got %d %q after %d offers, want %d after %d", resp.StatusCode, said, offers.Load(), c.status, c.offers)
				}
			})
		}
	}
}
