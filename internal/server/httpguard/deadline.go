package httpguard

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// grace is how long a read or a write may still wait for a caller once the node wants to be rid of that caller.
const grace = time.Second

// CloseAfterAnswer prepares the answer to a caller who has shown no valid token. The connection closes
// after the answer, and the caller gets only the server's header timeout to read it.
func CloseAfterAnswer(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close")
	control := http.NewResponseController(w)
	// Otherwise the server would wait for the body, however slowly it came.
	_ = control.SetReadDeadline(time.Now().Add(grace))
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok && server.ReadHeaderTimeout > 0 {
		_ = control.SetWriteDeadline(time.Now().Add(server.ReadHeaderTimeout))
	}
}

// BindToContext returns copies of w and r whose I/O ends when r's context does. By itself, a context interrupts
// no read or write. Once it has ended, the body cannot be read, and a write fails if it has to wait for long.
//
// Call unbind before the handler returns. It leaves no write deadline behind, so
// another handler can still answer a request that has no body.
func BindToContext(w http.ResponseWriter, r *http.Request) (_ http.ResponseWriter, _ *http.Request, unbind func()) {
	c := &call{ResponseWriter: w, control: http.NewResponseController(w), unread: r.ContentLength != 0}
	ctx := r.Context()
	bound := r.WithContext(ctx)
	bound.Body = body{ReadCloser: r.Body, call: c}
	end := sync.OnceFunc(c.end)
	stop := context.AfterFunc(ctx, end)
	return c, bound, func() {
		if !stop() || ctx.Err() != nil {
			end() // If end is already running, this waits for it. It must not outlast the handler.
		}
	}
}

// call is a response, and what is known about its request's body. The errors of setting a deadline
// are ignored: they occur only on a closed connection, which needs no deadline.
type call struct {
	http.ResponseWriter
	control *http.ResponseController

	mu      sync.Mutex // guards the fields below, and orders the changes of deadline
	unread  bool       // more of the body may come
	writing bool
	ended   bool
}

func (c *call) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	// Once the body has been read, net/http would take a failed read for a hang-up,
	// and cancel the connection's later requests too.
	if c.unread {
		_ = c.control.SetReadDeadline(time.Unix(1, 0))
	}
	if c.writing {
		_ = c.control.SetWriteDeadline(time.Now().Add(grace))
	}
}

// setWriting gives each write its own deadline, so that a handler which is slow
// to stop can still send its error.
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
