package edge

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/sys/socket"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// A connection that may have hung up is polled, with pauses that grow from minPollPause to maxPollPause.
	minPollPause = 2 * time.Millisecond
	maxPollPause = 250 * time.Millisecond
	// watchDelay is how long a request runs before a hang-up is looked for.
	watchDelay = 20 * time.Millisecond
	// statusStart is how every HTTP/1 response begins.
	statusStart = "H"
)

// http1Conn is a connection as HTTP/1 uses it, above TLS if there is any. Unlike net/http, it
// tells a visitor who has hung up from a visitor who has only finished writing.
//
// Both send the same FIN. So when a FIN comes before the response has begun, http1Conn sends the first
// byte of the status line, which is the same for every response. A visitor who is gone answers with a
// reset. A visitor who is listening gets the rest later, and sees nothing unusual.
type http1Conn struct {
	net.Conn
	connection *connection
	// head belongs to the connection's goroutine, which is the only reader while the connection is quiet.
	head headScanner

	accepted    time.Time
	watchDelay  *time.Timer
	expired     atomic.Bool   // the read deadline is long past
	interrupted chan struct{} // has a token once a read has been interrupted

	writing sync.Mutex // held during a write; guards the next two
	writes  int        // counts the writes of the final response
	ahead   bool       // statusStart has been sent already

	mu       sync.Mutex // guards the rest
	busy     bool       // a handler is running
	finished bool       // the FIN has come
	unwatch  func()     // stops and joins the watcher; nil if there is none
}

// newHTTP1Conn returns the HTTP/1 layer of c. conn is c itself, or the TLS connection above it.
func newHTTP1Conn(c *connection, conn net.Conn) *http1Conn {
	c.http1 = &http1Conn{
		Conn: conn, connection: c,
		accepted: time.Now(), watchDelay: time.NewTimer(watchDelay), interrupted: make(chan struct{}, 1),
	}
	return c.http1
}

func (h *http1Conn) Read(p []byte) (int, error) {
	if len(p) != 1 {
		runtime.Gosched() // Under load, the next request has often arrived by the time this goroutine runs again.
	} else {
		h.putOffWatching()
		if h.expired.Load() {
			return 0, os.ErrDeadlineExceeded // The layers below would say the same, at more cost.
		}
	}
	n, err := h.Conn.Read(p)
	if len(p) > 1 && h.connection.isQuiet() && !h.watchHead(p[:n]) {
		_ = h.Close()
		return 0, io.EOF
	}
	switch {
	case errors.Is(err, io.EOF):
		h.mu.Lock()
		defer h.mu.Unlock()
		h.finished = true
		h.startWatching()
	case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
		h.connection.cancel()
	}
	return n, err
}

// putOffWatching delays the one-byte read with which net/http watches for a hang-up during each
// request. Most requests end before the delay does, and so save a system call.
func (h *http1Conn) putOffWatching() {
	h.watchDelay.Reset(watchDelay)
	select {
	case <-h.watchDelay.C:
	case <-h.interrupted:
		h.watchDelay.Stop()
	}
}

func (h *http1Conn) SetReadDeadline(t time.Time) error {
	err := h.Conn.SetReadDeadline(t)
	expired := !t.IsZero() && t.Before(h.accepted) // net/http interrupts a read by setting a deadline in the past.
	h.expired.Store(expired)
	if expired {
		wait.Notify(h.interrupted)
	}
	return err
}

func (h *http1Conn) Write(p []byte) (n int, err error) {
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.writes > 0 || !isInterim(p) {
		h.writes++
	}
	if h.ahead && len(p) > 0 {
		h.ahead = false
		p = p[len(statusStart):]
		n = len(statusStart)
	}
	written, err := h.Conn.Write(p)
	return n + written, err
}

// isInterim reports whether p is a whole 1xx response, which another will follow.
func isInterim(p []byte) bool {
	return bytes.HasPrefix(p, []byte("HTTP/1.1 1")) && !bytes.HasPrefix(p, []byte("HTTP/1.1 101")) && bytes.HasSuffix(p, []byte("\r\n\r\n"))
}

func (h *http1Conn) CloseWrite() error { return h.Conn.(halfCloser).CloseWrite() }

// begin notes that a request has come, and returns its context.
func (h *http1Conn) begin() context.Context {
	h.connection.usedHTTP1.Store(true)
	h.writing.Lock()
	h.writes = 0
	h.writing.Unlock()

	h.mu.Lock()
	defer h.mu.Unlock()
	h.busy = true
	if h.finished {
		h.startWatching()
	}
	return h.connection.ctx
}

// end notes that the handler is done.
func (h *http1Conn) end() {
	h.head = headScanner{later: true}
	h.mu.Lock()
	unwatch := h.unwatch
	h.busy, h.unwatch = false, nil
	h.mu.Unlock()
	if unwatch != nil {
		unwatch()
	}
}

// watchBehindBody starts polling for a FIN that no read will see, because the
// FIN is queued behind a body that is not being read.
func (h *http1Conn) watchBehindBody() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.startWatching()
}

// startWatching starts a goroutine that cancels the request if the visitor hangs up. The caller holds h.mu.
func (h *http1Conn) startWatching() {
	if !h.busy || h.unwatch != nil {
		return
	}
	ctx, stop := context.WithCancel(h.connection.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if h.hangsUp(ctx) {
			h.connection.cancel()
		}
	})
	h.unwatch = func() { stop(); watcher.Wait() }
}

// hangsUp waits until the visitor is gone or ctx ends, and reports whether the visitor is gone.
func (h *http1Conn) hangsUp(ctx context.Context) bool {
	if !until(ctx, h.hasFinished) {
		return false
	}
	if h.connection.kind == relay { // Another edge finishes writing only by hanging up.
		return true
	}
	probed, writes := h.probe()
	lastWrite := time.Now()
	return until(ctx, func() bool {
		if probed {
			return h.wasReset()
		}
		// The response had already begun, so its own writes test the visitor. If they
		// stop, a hang-up is far more likely than a half-close.
		h.writing.Lock()
		defer h.writing.Unlock()
		if h.writes != writes {
			writes, lastWrite = h.writes, time.Now()
		}
		return h.wasReset() || time.Since(lastWrite) > maxPollPause
	})
}

// probe sends the first byte of the status line, unless the response has begun.
func (h *http1Conn) probe() (probed bool, writes int) {
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.writes == 0 && !h.ahead {
		_, err := io.WriteString(h.Conn, statusStart)
		h.ahead = err == nil
	}
	return h.ahead, h.writes
}

func (h *http1Conn) hasFinished() bool {
	h.mu.Lock()
	finished := h.finished
	h.mu.Unlock()
	return finished || h.connection.ask(socket.HasFIN)
}

func (h *http1Conn) wasReset() bool {
	return h.connection.ask(func(fd int) bool {
		_, err := syscall.Getpeername(fd)
		return err != nil
	})
}

// until polls cond, and reports whether it became true before ctx ended.
func until(ctx context.Context, cond func() bool) bool {
	for pause := minPollPause; !cond(); pause = backoff.Next(pause, minPollPause, maxPollPause) {
		if wait.For(ctx, pause) != nil {
			return false
		}
	}
	return true
}
