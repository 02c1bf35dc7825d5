package httpguard

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// grace is how long a caller who is no longer wanted may keep one read or write waiting.
const grace = time.Second

// CloseAfterAnswer prepares the answer to a caller who has shown no token. It is the last on its
// connection, and the caller has as long to take it as the server allows for headers.
func CloseAfterAnswer(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close")
	control := http.NewResponseController(w)
	// Otherwise the server would wait for the body, however slowly it came.
	_ = control.SetReadDeadline(time.Now().Add(grace))
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok && server.ReadHeaderTimeout > 0 {
		_ = control.SetWriteDeadline(time.Now().Add(server.ReadHeaderTimeout))
	}
}

// BindToContext returns w and r with I/O that ends with r's context, which by itself interrupts none.
// From then on the body cannot be read, and a write fails if it waits for long.
//
// Call release before the handler returns. It leaves no write deadline behind,
// so another handler can still answer a request that has no body.
func BindToContext(w http.ResponseWriter, r *http.Request) (_ http.ResponseWriter, _ *http.Request, release func()) {
	c := &call{ResponseWriter: w, control: http.NewResponseController(w), unread: r.ContentLength != 0}
	ctx := r.Context()
	bound := r.WithContext(ctx)
	bound.Body = body{ReadCloser: r.Body, call: c}
	end := sync.OnceFunc(c.end)
	stop := context.AfterFunc(ctx, end)
	return c, bound, func() {
		if !stop() || ctx.Err() != nil {
			end() // It waits for one that is under way, which must not outlast the handler.
		}
	}
}

// call is a response, and what is known of its request's body.
// Setting a deadline fails only on a connection that is closed, and so needs none.
type call struct {
	http.ResponseWriter
	control *http.ResponseController

	mu      sync.Mutex // guards the rest, and orders the changes of deadline
	unread  bool       // more of the body may come
	writing bool
	ended   bool
}

func (c *call) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	// Past the body, net/http would take the failed read for a hang-up,
	// and cancel the connection's later requests too.
	if c.unread {
		_ = c.control.SetReadDeadline(time.Unix(1, 0))
	}
	if c.writing {
		_ = c.control.SetWriteDeadline(time.Now().Add(grace))
	}
}

// setWriting times each write by itself, so that a handler which is slow to stop can still say why it did.
func (c *call) setWriting(writing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writing = writing
	switch {
	case c.ended && writing:
		_ = c.control.SetWriteDeadline(time.Now().Add(grace))
	case c.ended:
		_ = c.control.SetWriteDeadline(time.Time{})
	}
}

func (c *call) Write(p []byte) (int, error) {
	c.setWriting(true)
	defer c.setWriting(false)
	return c.ResponseWriter.Write(p)
}

func (c *call) FlushError() error {
	c.setWriting(true)
	defer c.setWriting(false)
	return c.control.Flush()
}

func (c *call) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// body tells its call when it has been read to the end.
type body struct {
	io.ReadCloser
	call *call
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.call.mu.Lock()
		defer b.call.mu.Unlock()
		b.call.unread = false
	}
	return n, err
}
