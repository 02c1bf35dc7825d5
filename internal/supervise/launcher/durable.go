package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

// barrier tells when a launch's writes are in the bucket. See [datadir.Barrier].
type barrier interface {
	IsClear() bool
	Await(ctx context.Context, patient bool) error
}

// setBarrier must be called once the launch has begun to use its data.
func (p *launch) setBarrier() {
	if b := p.cfg.Data.Barrier(p.Resolved); b != nil {
		p.barrier = b
	}
}

// guard wraps a connection to the server. The fence comes last, because the lease must still be
// valid once the writes are in the bucket. Only then is the next owner sure to find them there.
//
// What a dependent reads stays on the node. The dependent's own barrier covers it.
func (s *server) guard(conn net.Conn, forVisitor bool) net.Conn {
	if forVisitor && s.barrier != nil {
		conn = newDurableConn(conn, s.barrier, s.manifest().Wake.MaxWait.Std())
	}
	if s.cfg.Fence != nil {
		conn = s.cfg.Fence.Guard(s.Resolved, conn)
	}
	return conn
}

// awaitDurable waits for the writes of work whose outcome the node is about to record or report.
// Unlike a visitor, it waits out an outage of the bucket, since giving up would have the work done again.
// As in [server.guard], the fence comes last.
func (p *launch) awaitDurable(ctx context.Context) error {
	if p.barrier == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timers.MaxRun)
	defer cancel()
	defer context.AfterFunc(p.launcher.hurried, cancel)()
	if err := p.barrier.Await(ctx, true); err != nil || p.cfg.Fence == nil {
		return err
	}
	return p.cfg.Fence.AwaitLease(ctx, p.Resolved)
}

// durableConn is a connection to a launch that passes on what it has read only once the bucket has all that the
// launch had written by then. It knows no protocol, so it serves for responses, streams and plain TCP alike.
type durableConn struct {
	net.Conn
	quick   io.ReadWriter
	barrier barrier
	maxWait time.Duration
	open    context.Context // ends with Close
	cancel  context.CancelFunc

	// Only the reader uses these.
	cleared int   // how many further bytes had arrived before the last wait, and so need none
	failure error // from a wait; no later read succeeds
}

func newDurableConn(conn net.Conn, b barrier, maxWait time.Duration) *durableConn {
	c := &durableConn{Conn: conn, quick: socket.Quick(conn), barrier: b, maxWait: maxWait}
	c.open, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *durableConn) Read(p []byte) (int, error) {
	if c.failure != nil {
		return 0, c.failure
	}
	n, err := c.quick.Read(p)
	switch {
	case n == 0 && !errors.Is(err, io.EOF): // The end of a stream can be an acknowledgement too.
		return 0, err
	case n > 0 && n <= c.cleared:
		c.cleared -= n
		return n, err
	}
	c.cleared = 0
	if !c.barrier.IsClear() {
		if c.failure = c.await(); c.failure != nil {
			return 0, c.failure
		}
	}
	return n, err
}

// await waits at the barrier. The wait also clears all that the socket has received by now, or a
// large response would wait once for each buffer for as long as other requests kept writing.
func (c *durableConn) await() error {
	if sc, ok := c.Conn.(syscall.Conn); ok {
		if raw, err := sc.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { c.cleared = socket.Unread(int(fd)) }) // It fails only if the socket is closed.
		}
	}
	ctx, cancel := context.WithTimeoutCause(c.open, c.maxWait, errors.New("wake.max_wait has passed"))
	defer cancel()
	switch err := c.barrier.Await(ctx, false); {
	case err == nil:
		return nil
	case c.open.Err() != nil:
		return net.ErrClosed
	default:
		return fmt.Errorf("%w: %w", &gate.Refusal{Reason: gate.NotDurable}, err)
	}
}

func (c *durableConn) Write(p []byte) (int, error) { return c.quick.Write(p) }

func (c *durableConn) Close() error {
	c.cancel()
	return c.Conn.Close()
}

// NetConn returns the underlying connection, for inspection only. Reading it would bypass the barrier.
func (c *durableConn) NetConn() net.Conn { return c.Conn }

func (c *durableConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
