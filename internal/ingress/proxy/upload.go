package proxy

import (
	"bufio"
	"errors"
	"io"
	"net/http/httputil"
	"sync"
	"time"
)

const (
	// continueWait is how long an app has to accept or refuse a body that was
	// announced with "Expect: 100-continue". Many ignore the header.
	continueWait = 250 * time.Millisecond
	// finishWait is how long the last write of a body may outlast the response.
	finishWait = 50 * time.Millisecond
)

// upload streams a request's body to the app while the handler reads the
// response, which may begin before the body has ended.
type upload struct {
	x       *Exchange
	c       *conn
	verdict chan bool // whether the app wants the body
	result  chan error
	running sync.WaitGroup
}

func (x *Exchange) startUpload(c *conn) *upload {
	up := &upload{x: x, c: c, verdict: make(chan bool, 1), result: make(chan error, 1)}
	up.running.Go(func() { up.result <- up.run() })
	return up
}

// proceed tells the upload whether the app wants the body. Only the first call counts.
func (up *upload) proceed(wanted bool) {
	if up == nil {
		return
	}
	select {
	case up.verdict <- wanted:
	default:
	}
}

func (up *upload) run() error {
	if up.x.expectsContinue() {
		var timeout <-chan time.Time
		if !up.x.remote { // Another edge always answers, though perhaps only after a wake.
			timeout = time.After(continueWait)
		}
		select {
		case wanted := <-up.verdict:
			if !wanted {
				return errors.New("the app refused the body")
			}
		case <-timeout:
		}
	}
	err := up.copy()
	if up.x.body.broken.Load() {
		up.c.abort() // The app must not wait for the rest, or mistake a partial body for a complete one.
	}
	return err
}

func (up *upload) copy() error {
	if !up.x.chunked() {
		return copyBody(up.c, &up.x.body)
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	w := bufio.NewWriterSize(up.c, bufferSize+32)
	chunks := httputil.NewChunkedWriter(w)
	for {
		n, err := up.x.body.Read(buffer[:])
		_, _ = chunks.Write(buffer[:n]) // Flush reports w's first error.
		if errors.Is(err, io.EOF) {
			break
		}
		if err := errors.Join(err, w.Flush()); err != nil {
			return err
		}
	}
	_ = chunks.Close()
	_ = up.x.trailers().Write(w)
	_, _ = w.WriteString("\r\n")
	return w.Flush()
}

// finish ends the upload, and reports whether the app got the whole body.
func (up *upload) finish() bool {
	up.proceed(false)
	if up.x.body.complete.Load() {
		select {
		case err := <-up.result:
			return err == nil
		case <-time.After(finishWait):
		}
	}
	broken := up.x.body.broken.Load()
	up.c.abort()
	up.x.body.interrupt()
	up.running.Wait()
	up.x.body.broken.Store(broken) // The interruption is not the visitor's fault.
	return false
}
