package edge

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// askWithNoWindow sends an HTTP/2 request that leaves no room for a response's body.
func (s *site) askWithNoWindow(host string, extraLines int) *http2.Framer {
	s.t.Helper()
	var block bytes.Buffer
	fields := []hpack.HeaderField{
		{Name: ":method", Value: http.MethodGet}, {Name: ":scheme", Value: "http"}, {Name: ":path", Value: "/"}, {Name: ":authority", Value: host},
	}
	enc := hpack.NewEncoder(&block)
	for _, field := range append(fields, slices.Repeat([]hpack.HeaderField{{Name: "x"}}, extraLines)...) {
		_ = enc.WriteField(field)
	}
	conn := s.dial("tcp", s.addr)
	frames := http2.NewFramer(conn, conn)
	frames.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	// The next read reports a failure.
	_, _ = io.WriteString(conn, http2.ClientPreface)
	_ = frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize})
	_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
	return frames
}

func awaitFrame[F http2.Frame](t *testing.T, frames *http2.Framer) F {
	t.Helper()
	for {
		frame, err := frames.ReadFrame()
		if err != nil {
			t.Fatal(err)
		}
		if wanted, ok := frame.(F); ok {
			return wanted
		}
	}
}

func TestOwnAnswerThatIsNotTakenIsGivenUp(t *testing.T) {
	s := newSite(t, "", func(cfg *Config) { cfg.HeaderTimeout = time.Second })
	awaitFrame[*http2.RSTStreamFrame](t, s.askWithNoWindow("other.test", 0))
}

func TestTooManyHeaderLinesAreRefusedOverHTTP2(t *testing.T) {
	s := newSite(t, "")
	got := awaitFrame[*http2.MetaHeadersFrame](t, s.askWithNoWindow("other.test", maxLines+1))
	if got.PseudoValue("status") != "431" || !got.StreamEnded() {
		t.Errorf("got %v, want 431 and no body", got.Fields)
	}
}

func TestNothingIsServedBehindAPipelinedAmbiguousRequest(t *testing.T) {
	const get = "GET / HTTP/1.1\nHost: app.test\n\n"
	s := newSite(t, "")
	s.open(echo)
	for _, ambiguous := range []string{
		"POST / HTTP/1.1\nHost: app.test\nContent-Length: 40\nTransfer-Encoding: chunked\n\n0\n\n",
		"POST / HTTP/1.0\nHost: app.test\nConnection: keep-alive\nTransfer-Encoding: chunked\n\n",
	} {
		conn := s.dial("tcp", s.addr)
		_, _ = io.WriteString(conn, strings.ReplaceAll(get+ambiguous+get, "\n", "\r\n"))
		if got, err := io.ReadAll(conn); err != nil || bytes.Count(got, []byte("HTTP/1.")) != 2 {
			t.Errorf("got %q and %v, want two responses and the end", got, err)
		}
	}
}
