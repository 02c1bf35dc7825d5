package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// withholding is a connection whose reads fail once refuses is set.
type withholding struct {
	net.Conn
	refuses *atomic.Bool
}

func (w withholding) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p[:min(len(p), 9)]) // The refusal then comes in the middle of a line or a frame.
	if w.refuses.Load() && bytes.Contains(p[:n], []byte("HTTP/1.1")) {
		return n, err
	}
	if w.refuses.Load() {
		return 0, &gate.Refusal{Reason: gate.NotDurable}
	}
	return n, err
}

func TestResponseThatAGuardWithholdsFailsWithItsRefusalAndIsNotAskedForAgain(t *testing.T) {
	for _, protocol := range []manifest.Protocol{manifest.HTTP, manifest.H2C} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			var refuses atomic.Bool
			var requests atomic.Int32
			app := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { refuses.Store(requests.Add(1) > 1) }))
			f := newFront(t, app, protocol)
			f.upstream.cfg.Guard = func(conn net.Conn, _ bool) net.Conn { return withholding{conn, &refuses} }
			for _, want := range []string{"", "request refused: not-durable\n"} {
				resp, err := newClient(t, f.addr, manifest.HTTP).RoundTrip(newRequest(t, method, "/", nil))
				check.OK(t, err)
				text, err := io.ReadAll(resp.Body)
				check.OK(t, errors.Join(err, resp.Body.Close()))
				check.Equal(t, method+" over "+string(protocol), string(text), want)
			}
			check.Equal(t, "requests that the app got", requests.Load(), 2)
		}
	}
}
