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
	minLookPause = 2 * time.Millisecond
	maxLookPause = 250 * time.Millisecond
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
type visitor struct {
	net.Conn
	peer *peer
	// head belongs to the connection's goroutine, which is the only reader while the connection is quiet.
	head head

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
func newVisitor(p *peer, conn net.Conn) *visitor {
	p.visitor = &visitor{
		Conn: conn, peer: p,
		accepted: time.Now(), watchDelay: time.NewTimer(watchDelay), interrupted: make(chan struct{}, 1),
	}
	return p.visitor
}

func (v *visitor) Read(p []byte) (int, error) {
	if len(p) != 1 {
		runtime.Gosched() // Under load, the next request has often arrived by the time this goroutine runs again.
	} else {
		v.putOffWatching()
		if v.expired.Load() {
			return 0, os.ErrDeadlineExceeded // The layers below would say the same, at more cost.
		}
	}
	n, err := v.Conn.Read(p)
	if len(p) > 1 && v.peer.isQuiet() && !v.watchHead(p[:n]) {
		_ = v.Close()
		return 0, io.EOF
	}
	switch {
	case errors.Is(err, io.EOF):
		v.mu.Lock()
		defer v.mu.Unlock()
		v.finished = true
		v.startWatching()
	case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
		v.peer.cancel()
	}
	return n, err
}

// putOffWatching delays the one-byte read with which net/http watches for a hang-up during each
// request. Most requests end before the delay does, and so save a system call.
func (v *visitor) putOffWatching() {
	v.watchDelay.Reset(watchDelay)
	select {
	case <-v.watchDelay.C:
	case <-v.interrupted:
		v.watchDelay.Stop()
	}
}

func (v *visitor) SetReadDeadline(t time.Time) error {
	err := v.Conn.SetReadDeadline(t)
	expired := !t.IsZero() && t.Before(v.accepted) // net/http interrupts a read by setting a deadline in the past.
	v.expired.Store(expired)
	if expired {
		wait.Notify(v.interrupted)
	}
	return err
}

func (v *visitor) Write(p []byte) (n int, err error) {
	v.writing.Lock()
	defer v.writing.Unlock()
	if v.writes > 0 || !isInterim(p) {
		v.writes++
	}
	if v.ahead && len(p) > 0 {
		v.ahead = false
		p = p[len(statusStart):]
		n = len(statusStart)
	}
	written, err := v.Conn.Write(p)
	return n + written, err
}

// isInterim reports whether p is a whole 1xx response, which another will follow.
func isInterim(p []byte) bool {
	return bytes.HasPrefix(p, []byte("HTTP/1.1 1")) && !bytes.HasPrefix(p, []byte("HTTP/1.1 101")) && bytes.HasSuffix(p, []byte("\r\n\r\n"))
}

func (v *visitor) CloseWrite() error { return v.Conn.(halfCloser).CloseWrite() }

// begin notes that a request has come, and returns its context.
func (v *visitor) begin() context.Context {
	v.peer.http1.Store(true)
	v.writing.Lock()
	v.writes = 0
	v.writing.Unlock()

	v.mu.Lock()
	defer v.mu.Unlock()
	v.busy = true
	if v.finished {
		v.startWatching()
	}
	return v.peer.ctx
}

// end notes that the handler is done.
func (v *visitor) end() {
	v.head = head{later: true}
	v.mu.Lock()
	unwatch := v.unwatch
	v.busy, v.unwatch = false, nil
	v.mu.Unlock()
	if unwatch != nil {
		unwatch()
	}
}

// watchBehindBody starts polling for a FIN that no read will see, because the
// FIN is queued behind a body that is not being read.
func (v *visitor) watchBehindBody() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.startWatching()
}

// startWatching starts a goroutine that cancels the request if the visitor hangs up. The caller holds h.mu.
func (v *visitor) startWatching() {
	if !v.busy || v.unwatch != nil {
		return
	}
	ctx, stop := context.WithCancel(v.peer.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if v.hangsUp(ctx) {
			v.peer.cancel()
		}
	})
	v.unwatch = func() { stop(); watcher.Wait() }
}

// hangsUp waits until the visitor is gone or ctx ends, and reports whether the visitor is gone.
func (v *visitor) hangsUp(ctx context.Context) bool {
	if !until(ctx, v.hasFinished) {
		return false
	}
	if v.peer.door == relay { // Another edge finishes writing only by hanging up.
		return true
	}
	tested, writes := v.test()
	lastWrite := time.Now()
	return until(ctx, func() bool {
		if tested {
			return v.wasReset()
		}
		// The response had already begun, so its own writes test the visitor. If they
		// stop, a hang-up is far more likely than a half-close.
		v.writing.Lock()
		defer v.writing.Unlock()
		if v.writes != writes {
			writes, lastWrite = v.writes, time.Now()
		}
		return v.wasReset() || time.Since(lastWrite) > maxLookPause
	})
}

// probe sends the first byte of the status line, unless the response has begun.
func (v *visitor) test() (tested bool, writes int) {
	v.writing.Lock()
	defer v.writing.Unlock()
	if v.writes == 0 && !v.ahead {
		_, err := io.WriteString(v.Conn, statusStart)
		v.ahead = err == nil
	}
	return v.ahead, v.writes
}

func (v *visitor) hasFinished() bool {
	v.mu.Lock()
	finished := v.finished
	v.mu.Unlock()
	return finished || v.peer.ask(socket.HasFIN)
}

func (v *visitor) wasReset() bool {
	return v.peer.ask(func(fd int) bool {
		_, err := syscall.Getpeername(fd)
		return err != nil
	})
}

// until polls cond, and reports whether it became true before ctx ended.
func until(ctx context.Context, cond func() bool) bool {
	for pause := minLookPause; !cond(); pause = backoff.Next(pause, minLookPause, maxLookPause) {
		if wait.For(ctx, pause) != nil {
			return false
		}
	}
	return true
}
