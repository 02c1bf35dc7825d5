package httpguard

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"
)

// timeout only keeps a broken test from hanging.
const timeout = 30 * time.Second

// post has h answer a request whose response nobody reads, and returns h's result.
func post(t *testing.T, http2 bool, body io.Reader, h func(http.ResponseWriter, *http.Request) error) error {
	t.Helper()
	result := make(chan error, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { result <- h(w, r) }))
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(server.Close)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, body)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		if resp, err := server.Client().Do(req); err == nil {
			<-req.Context().Done()
			_ = resp.Body.Close()
		}
	}()
	select {
	case err = <-result:
	case <-time.After(timeout):
		t.Fatal("the handler is stuck")
	}
	return err
}

// bindBriefly binds a call to a context that ends soon.
func bindBriefly(w http.ResponseWriter, r *http.Request) (http.ResponseWriter, *http.Request, func()) {
	ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
	w, r, unbind := BindToContext(w, r.WithContext(ctx))
	return w, r, func() { unbind(); cancel() }
}

func TestStalledBodyEndsWithTheContext(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		stalled, sender := io.Pipe()
		context.AfterFunc(t.Context(), func() { _ = sender.Close() })
		err := post(t, http2, stalled, func(w http.ResponseWriter, r *http.Request) error {
			_, r, unbind := bindBriefly(w, r)
			defer unbind()
			_, err := io.ReadAll(r.Body)
			return err
		})
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("with HTTP/2 %t: got %v, want a timeout", http2, err)
		}
	}
}

func TestBlockedWriteEndsWithTheContext(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		_ = post(t, http2, nil, func(w http.ResponseWriter, r *http.Request) (err error) {
			w, _, unbind := bindBriefly(w, r)
			defer unbind()
			for chunk := make([]byte, 1<<20); err == nil; {
				_, err = w.Write(chunk)
			}
			return err
		})
	}
}

func TestEndedCallCanBeAnsweredByAnotherHandler(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		err := post(t, http2, nil, func(w http.ResponseWriter, r *http.Request) error {
			_, bound, unbind := bindBriefly(w, r)
			<-bound.Context().Done()
			unbind()
			time.Sleep(grace + grace/4)
			return errors.Join(r.Context().Err(), http.NewResponseController(w).Flush())
		})
		if err != nil {
			t.Errorf("with HTTP/2 %t: %v", http2, err)
		}
	}
}

func TestDismissedCallerWhoDoesNotReadIsGivenUp(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		_ = post(t, http2, nil, func(w http.ResponseWriter, r *http.Request) (err error) {
			impatient := &http.Server{ReadHeaderTimeout: time.Millisecond}
			CloseAfterAnswer(w, r.WithContext(context.WithValue(r.Context(), http.ServerContextKey, impatient)))
			for chunk := make([]byte, 1<<20); err == nil; {
				_, err = w.Write(chunk)
			}
			return err
		})
	}
}
