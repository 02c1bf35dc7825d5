package client

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"sync"
)

// Within returns a client that calls an API handler in this process, with no network.
func Within(api http.Handler) *Client {
	return &Client{base: url.URL{Scheme: "http", Host: "node"}, transport: inProcess{api}}
}

type inProcess struct{ api http.Handler }

func (t inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	r = r.WithContext(ctx)
	if r.Body == nil {
		r.Body = http.NoBody
	}
	from, to := io.Pipe()
	w := &pipedResponse{PipeWriter: to, header: make(http.Header), begun: make(chan *http.Response, 1)}
	body := &pipedBody{PipeReader: from, cancel: cancel}
	body.handler.Go(func() {
		defer func() {
			var err error
			if bug := recover(); bug != nil { // Recover as net/http does, so that a bug ends one call and not the node.
				err = fmt.Errorf("%s %s: %v", r.Method, r.URL.Path, bug)
				slog.Error("a call has panicked", "error", err, "stack", string(debug.Stack()))
			}
			w.WriteHeader(http.StatusOK)
			_ = to.CloseWithError(err) // It never fails.
		}()
		t.api.ServeHTTP(w, r)
	})
	resp := <-w.begun
	resp.Body = body
	return resp, nil
}

// pipedResponse is an [http.ResponseWriter].
type pipedResponse struct {
	*io.PipeWriter
	header http.Header
	once   sync.Once
	begun  chan *http.Response
}

func (w *pipedResponse) Header() http.Header { return w.header }

func (w *pipedResponse) WriteHeader(status int) {
	w.once.Do(func() {
		w.begun <- &http.Response{StatusCode: status, Status: http.StatusText(status), Header: w.header.Clone()}
	})
}

func (w *pipedResponse) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.PipeWriter.Write(p)
}

func (w *pipedResponse) Flush() { w.WriteHeader(http.StatusOK) }

// pipedBody is a response body. Closing it cancels the handler, and waits for the handler to return.
type pipedBody struct {
	*io.PipeReader
	cancel  context.CancelFunc
	handler sync.WaitGroup
}

func (b *pipedBody) Close() error {
	defer b.handler.Wait()
	b.cancel()
	return b.PipeReader.Close()
}
