package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/core/usage"
)

// linger is how long the server may go on discarding a body that nobody wants,
// so that the visitor can read the response before the connection is closed.
const linger = time.Second

// maxStall is how long a body of known length may pause. One of unknown length
// may be a stream, and can pause for as long as the app allows.
const maxStall = time.Minute

// body is a visitor's request body. Another goroutine may read it while the
// handler relays the response, until it is detached.
type body struct {
	source      io.Reader
	account     usage.Account
	control     http.ResponseController
	stall       time.Duration // zero for no limit
	interrupted atomic.Bool
	complete    atomic.Bool // the body has been read to its end
	broken      atomic.Bool // a read has failed

	mu       sync.Mutex // held during a read
	detached bool

	ahead  []byte // what readAhead took
	buffer *[bufferSize]byte
}

func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stall > 0 && !b.detached && !b.complete.Load() {
		_ = b.control.SetReadDeadline(time.Now().Add(b.stall)) // net/http clears the deadline at the body's end.
	}
	// Check after setting the deadline, which may have overwritten the deadline that interrupt set.
	if b.detached || b.interrupted.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.source.Read(p)
	b.account.Received(int64(n))
	switch {
	case errors.Is(err, io.EOF):
		b.complete.Store(true)
	case err != nil:
		b.broken.Store(true)
	case b.stall > 0:
		// Time spent waiting for the app to take these bytes must not count against the visitor.
		// Over HTTP/2, a deadline that passes between two reads would end the body.
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// readAhead does a single read into b.ahead, which for a small body gets all of it.
func (b *body) readAhead() error {
	if b.buffer != nil {
		return nil
	}
	b.buffer = buffers.Get().(*[bufferSize]byte)
	n, err := b.Read(b.buffer[:])
	b.ahead = b.buffer[:n]
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// unread puts bytes back, so that the next reads return them first.
func (b *body) unread(taken []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.account.Received(-int64(len(taken))) // They are counted again as they are read.
	b.source = io.MultiReader(bytes.NewReader(taken), b.source)
}

// unreadAhead undoes any readAhead.
func (b *body) unreadAhead() {
	if b.buffer != nil {
		b.unread(b.ahead)
		b.buffer, b.ahead = nil, nil // The buffer is still in use, so it does not go back to the pool.
	}
}

// interrupt makes a read that is under way return.
func (b *body) interrupt() {
	if !b.complete.Load() {
		b.interrupted.Store(true)
		_ = b.control.SetReadDeadline(time.Unix(1, 0))
	}
}

// detach interrupts any read, waits for it, and makes later reads fail.
func (b *body) detach() {
	b.interrupt()
	b.mu.Lock()
	b.detached = true
	b.mu.Unlock()
	if !b.complete.Load() {
		_ = b.control.SetReadDeadline(time.Now().Add(linger))
	}
	if b.buffer != nil {
		buffers.Put(b.buffer)
		b.buffer, b.ahead = nil, nil
	}
}
