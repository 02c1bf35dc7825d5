package tcp

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/sys/socket"
)

const (
	// halfOpen is how long one side may be silent once the other has finished.
	halfOpen = time.Minute

	smallMessage = 8 << 10
	bulk         = 4 << 20
)

// splice copies both ways until both have ended.
func splice(client, app net.Conn) {
	var toApp sync.WaitGroup
	toApp.Go(func() { pump(app, client) })
	pump(client, app)
	toApp.Wait()
}

// pump passes on src's bytes, and then its end.
func pump(dst, src net.Conn) {
	n, err := carry(dst, src)
	for n > 0 && errors.Is(err, os.ErrDeadlineExceeded) { // The other way has ended, but this one still flows.
		_ = src.SetReadDeadline(time.Now().Add(halfOpen)) // If it is closed, the copy says so.
		n, err = carry(dst, src)
	}
	if half, ok := dst.(interface{ CloseWrite() error }); ok && err == nil && half.CloseWrite() == nil {
		_ = dst.SetReadDeadline(time.Now().Add(halfOpen))
		return
	}
	_, _ = dst.Close(), src.Close()
}

// carry is [io.Copy]. That keeps the bytes in the kernel on Linux, which pays only
// for bulk: it costs more for a small message, and holds a pipe while it waits.
func carry(dst, src net.Conn) (total int64, err error) {
	buffer := make([]byte, smallMessage)
	from := socket.Quick(src)
	to := socket.Quick(dst)
	for err == nil {
		var n int
		n, err = from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return total, err
			}
		}
		total += int64(n)
		if n == len(buffer) && err == nil {
			var more int64
			more, err = io.CopyN(dst, src, bulk)
			total += more
		}
	}
	if errors.Is(err, io.EOF) {
		return total, nil
	}
	return total, err
}
