package socket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func connect(t *testing.T) (a, b net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	a, dialErr := net.Dial("tcp", l.Addr().String())
	b, acceptErr := l.Accept()
	if err := errors.Join(dialErr, acceptErr, l.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

func TestWriteLargerThanTheBuffersArrivesWholeAndThenEOF(t *testing.T) {
	a, b := connect(t)
	sent := bytes.Repeat([]byte("0123456789abcde"), 1<<20)
	written := make(chan int)
	go func() {
		n, _ := Quick(a).Write(sent)
		_ = a.Close()
		written <- n
	}()
	if got, err := io.ReadAll(Quick(b)); <-written != len(sent) || err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d: %v", len(got), len(sent), err)
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	a, _ := connect(t)
	q := Quick(a)
	_ = a.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := q.Read(make([]byte, 1))
	if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "read" || !op.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: got %#v", err)
	}
	_ = a.Close()
	if _, err := q.Write([]byte("x")); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: got %v", err)
	}
}
