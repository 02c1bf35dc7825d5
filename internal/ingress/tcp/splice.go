package tcp

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

const (
	// halfOpen is how long one side may be silent once the other has finished.
	halfOpen = time.Minute

	smallMessage = 8 << 10
	// bulk is how much the kernel copies before the bytes are counted.
	bulk = 256 << 10
)

// joint is a client's connection, and the connection to the app that it is joined to.
type joint struct {
	client, app net.Conn
	isPaused    atomic.Bool
}

func (j *joint) cut() { _, _ = j.client.Close(), j.app.Close() }

// pause makes splice return with both connections open, once it has written all that it has read.
func (j *joint) pause() {
	j.isPaused.Store(true)
	j.limitSilence(j.client)
	j.limitSilence(j.app)
}

// limitSilence makes a read fail after halfOpen, or at once if the joint is paused. If conn is closed, the read reports that.
func (j *joint) limitSilence(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(halfOpen))
	if j.isPaused.Load() { // This comes second, so that no call can undo a pause.
		_ = conn.SetReadDeadline(time.Now())
	}
}

// splice copies both ways until both have ended. Unless touch is nil, it is called after every read.
func (j *joint) splice(account usage.Account, touch func()) {
	var toApp sync.WaitGroup
	toApp.Go(func() { j.pump(j.app, j.client, account.Received, touch) })
	j.pump(j.client, j.app, account.Sent, touch)
	toApp.Wait()
}

// pump copies src to dst, and then passes on src's EOF.
func (j *joint) pump(dst, src net.Conn, count func(bytes int64), touch func()) {
	n, err := carry(dst, src, count, touch)
	for n > 0 && errors.Is(err, os.ErrDeadlineExceeded) { // The other direction has ended, but this direction is still active.
		j.limitSilence(src)
		n, err = carry(dst, src, count, touch)
	}
	if j.isPaused.Load() && errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	if tcp, ok := dst.(*net.TCPConn); ok && err == nil {
		_ = tcp.SetLinger(-1) // Closing must now deliver all that was sent. See [Server.join].
	}
	if err == nil && closeWrite(dst) {
		j.limitSilence(dst)
		return
	}
	j.cut()
}

// closeWrite ends the writing half of conn, and reports whether that half has ended. An earlier
// process may have ended it already, and the peer may have hung up since, with its last bytes still unread.
func closeWrite(conn net.Conn) bool {
	half, ok := conn.(interface{ CloseWrite() error })
	if !ok {
		return false
	}
	err := half.CloseWrite()
	return err == nil || errors.Is(err, syscall.ENOTCONN)
}

// carry copies like [io.Copy], but uses io.Copy only for bulk data. On Linux io.Copy splices within the
// kernel, which costs more for a small message, and occupies a pipe while it waits.
func carry(dst, src net.Conn, count func(bytes int64), touch func()) (total int64, err error) {
	buffer := make([]byte, smallMessage)
	from := socket.Quick(src)
	to := socket.Quick(dst)
	for err == nil {
		var n int
		n, err = from.Read(buffer)
		if touch != nil {
			touch()
		}
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return total, err
			}
		}
		total += int64(n)
		count(int64(n))
		if n == len(buffer) && err == nil && touch == nil { // The kernel would not tell of each read.
			var more int64
			more, err = io.CopyN(dst, src, bulk)
			total += more
			count(more)
		}
	}
	if errors.Is(err, io.EOF) {
		return total, nil
	}
	return total, err
}
