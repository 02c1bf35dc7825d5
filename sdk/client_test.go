package sdk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// control serves handler on a control socket, and returns a client for it.
func control(t *testing.T, handler http.HandlerFunc) *Client {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	t.Setenv("TORPOR_CONTROL_SOCKET", "control")
	t.Setenv("TORPOR_TOKEN", "secret")
	l, err := net.Listen("unix", "control")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	c, err := NewClient()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestClientSpeaksTheControlSocketsProtocol(t *testing.T) {
	requests := make(chan string, 1)
	c := control(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "token", r.Header.Get("Authorization"), "Bearer secret")
		body, _ := io.ReadAll(r.Body)
		requests <- strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.RequestURI, body))
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `[{"name":"a","kind":"once","path":"/a","next_at":"2000-01-01T00:00:00Z"}]`)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
	sent := func(err error, want string) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "request", <-requests, want)
	}
	ctx := t.Context()
	sent(c.SetTimer(ctx, "a/b", epoch, "/a"), `PUT /schedule/a%2Fb {"at":"2000-01-01T00:00:00Z","path":"/a"}`)
	sent(c.DeleteTimer(ctx, "a"), "DELETE /schedule/a")
	sent(c.SetVeto(ctx, "a", 30*time.Second), `PUT /busy/a {"ttl":"30s"}`)
	sent(c.DeleteVeto(ctx, "a"), "DELETE /busy/a")
	list, err := c.Timers(ctx)
	sent(err, "GET /schedule")
	equal(t, "timers", list, []Timer{{Name: "a", Kind: KindOnce, Path: "/a", NextAt: epoch}})
	resp, err := c.Self(ctx, http.MethodPost, "/jobs?n=1", strings.NewReader("go"))
	sent(err, "POST /self/jobs?n=1 go")
	equal(t, "Close", resp.Body.Close(), nil)
}

func TestRefusalCarriesTheNodesReason(t *testing.T) {
	c := control(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail":"too many"}`, http.StatusTooManyRequests)
	})
	got, _ := errors.AsType[*Error](c.SetTimer(t.Context(), "a", epoch, "/"))
	equal(t, "error", got, &Error{Status: http.StatusTooManyRequests, Detail: "too many"})
	failed(t, c.WhileBusy(t.Context(), "a", func(context.Context) error { return errors.New("ran") }), "too many")
}

func TestThereIsNoClientOutsideTorpor(t *testing.T) {
	t.Setenv("TORPOR_CONTROL_SOCKET", "")
	_, err := NewClient()
	failed(t, err, "TORPOR_CONTROL_SOCKET")
}

func TestVetoIsRenewedUntilEvenCancelledWorkReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls []string
		c := &Client{transport: direct{http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			equal(t, "call's context", r.Context().Err(), nil)
			calls = append(calls, fmt.Sprint(r.Method, " ", time.Since(epoch)))
		})}}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		failed(t, c.WhileBusy(ctx, "a", func(context.Context) error {
			cancel()
			time.Sleep(12 * time.Second)
			return errors.New("its own")
		}), "its own")
		equal(t, "calls", calls, []string{"PUT 0s", "PUT 5s", "PUT 10s", "DELETE 12s"})
	})
}

func TestWorkIsCancelledOnlyWhenItsVetoExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{transport: direct{http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if time.Since(epoch) > time.Minute {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})}}
		err := c.WhileBusy(t.Context(), "a", func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		})
		equal(t, "error", err, ErrVetoLost)
		equal(t, "cancelled after", time.Since(epoch), 90*time.Second)
	})
}
