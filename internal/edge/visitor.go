package edge

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/socket"
)

const (
	// A connection in doubt is looked at often at first, then less.
	minLookPause = 2 * time.Millisecond
	maxLookPause = 250 * time.Millisecond
	// watchDelay is how long a request runs before a hang-up is looked for.
	watchDelay = 20 * time.Millisecond
	// statusStart is how every HTTP/1 response begins.
	statusStart = "H"
)

// visitor is a visitor's connection. Over HTTP/1 it tells a visitor who has
// hung up from one who has only finished writing, which net/http does not.
//
// Both send the same FIN. So when one comes before the response has begun,
// the visitor is sent the first byte of the status line, which is the same for
// every response. One who is gone answers with a reset; one who is listening
// later gets the rest, and sees nothing unusual.
type visitor struct {
	net.Conn
	tcp    *net.TCPConn
	quick  io.ReadWriter
	ctx    context.Context // ends when the visitor is gone
	cancel context.CancelFunc

	accepted    time.Time
	watchDelay  *time.Timer
	interrupted chan struct{} // has a token once a read has been interrupted

	writing sync.Mutex // held during a write; guards the next two
	writes  int        // of the final response
	ahead   bool       // statusStart has been sent already

	mu       sync.Mutex // guards the rest
	busy     bool       // a handler is running
	finished bool       // the FIN has come
	unwatch  func()     // stops and joins the watcher; nil if there is none
}

type visitorListener struct{ *net.TCPListener }

func (l visitorListener) Accept() (net.Conn, error) {
	tcp, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	v := &visitor{
		Conn: tcp, tcp: tcp, quick: socket.Quick(tcp),
		accepted: time.Now(), watchDelay: time.NewTimer(watchDelay), interrupted: make(chan struct{}, 1),
	}
	v.ctx, v.cancel = context.WithCancel(context.Background())
	return v, nil
}

type visitorKey struct{}

func withVisitor(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, visitorKey{}, c)
}

// visitorOf returns the connection of an HTTP/1 request, and nil for any other.
func visitorOf(r *http.Request) *visitor {
	if r.ProtoMajor != 1 {
		return nil
	}
	v, _ := r.Context().Value(visitorKey{}).(*visitor)
	return v
}

func (v *visitor) Read(p []byte) (int, error) {
	if len(p) == 1 {
		v.putOffWatching()
	} else {
		runtime.Gosched() // Under load, the next request has often come by our next turn.
	}
	n, err := v.quick.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		v.mu.Lock()
		defer v.mu.Unlock()
		v.finished = true
		v.startWatching()
	case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
		v.cancel()
	}
	return n, err
}

// putOffWatching delays the one-byte read with which net/http watches for a
// hang-up during each request. Most end sooner, and so save a system call.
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
	if !t.IsZero() && t.Before(v.accepted) { // That is how a read is interrupted.
		select {
		case v.interrupted <- struct{}{}:
		default:
		}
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
		v.ahead, p, n = false, p[len(statusStart):], len(statusStart)
	}
	written, err := v.quick.Write(p)
	if err != nil {
		v.cancel()
	}
	return n + written, err
}

// isInterim reports whether p is a whole 1xx response, which another will follow.
func isInterim(p []byte) bool {
	return bytes.HasPrefix(p, []byte("HTTP/1.1 1")) && !bytes.HasPrefix(p, []byte("HTTP/1.1 101")) && bytes.HasSuffix(p, []byte("\r\n\r\n"))
}

func (v *visitor) CloseWrite() error { return v.tcp.CloseWrite() }

func (v *visitor) Close() error {
	v.cancel()
	return v.Conn.Close()
}

// begin notes that a request has come, and returns its context.
func (v *visitor) begin() context.Context {
	v.writing.Lock()
	v.writes = 0
	v.writing.Unlock()

	v.mu.Lock()
	defer v.mu.Unlock()
	v.busy = true
	if v.finished {
		v.startWatching()
	}
	return v.ctx
}

// end notes that the handler is done.
func (v *visitor) end() {
	v.mu.Lock()
	unwatch := v.unwatch
	v.busy, v.unwatch = false, nil
	v.mu.Unlock()
	if unwatch != nil {
		unwatch()
	}
}

// watchBehindBody looks out for a FIN that no read will meet, because it is
// queued behind a body that is not being read.
func (v *visitor) watchBehindBody() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.startWatching()
}

// startWatching needs v.mu held.
func (v *visitor) startWatching() {
	if !v.busy || v.unwatch != nil {
		return
	}
	ctx, stop := context.WithCancel(v.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if v.hangsUp(ctx) {
			v.cancel()
		}
	})
	v.unwatch = func() { stop(); watcher.Wait() }
}

// hangsUp waits until the visitor is gone or ctx ends, and reports which.
func (v *visitor) hangsUp(ctx context.Context) bool {
	if !until(ctx, v.hasFinished) {
		return false
	}
	tested, writes := v.test()
	lastWrite := time.Now()
	return until(ctx, func() bool {
		if tested {
			return v.wasReset()
		}
		// The response had begun. Its own writes test the visitor, and if
		// they cease, a hang-up is by far the likelier.
		v.writing.Lock()
		defer v.writing.Unlock()
		if v.writes != writes {
			writes, lastWrite = v.writes, time.Now()
		}
		return v.wasReset() || time.Since(lastWrite) > maxLookPause
	})
}

// test sends the start of the status line, unless the response has begun.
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
	return finished || v.ask(hasFIN)
}

func (v *visitor) wasReset() bool {
	return v.ask(func(fd int) bool {
		_, err := syscall.Getpeername(fd)
		return err != nil
	})
}

// ask puts a question about the socket, to which a closed one answers yes.
func (v *visitor) ask(question func(fd int) bool) bool {
	yes := true
	if raw, err := v.tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { yes = question(int(fd)) })
	}
	return yes
}

// until polls cond, and reports whether it held before ctx ended.
func until(ctx context.Context, cond func() bool) bool {
	for pause := minLookPause; !cond(); pause = min(2*pause, maxLookPause) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
	return true
}
