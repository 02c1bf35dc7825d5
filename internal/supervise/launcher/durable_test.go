package launcher

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// busyBarrier is the barrier of an app that never stops writing.
type busyBarrier struct {
	waits   int
	outcome func(context.Context) error
}

func (*busyBarrier) IsClear() bool { return false }

func (b *busyBarrier) Await(ctx context.Context, _ bool) error {
	b.waits++
	return b.outcome(ctx)
}

// behind returns an app's end of a connection, and the node's end behind a barrier.
func behind(t *testing.T, b *busyBarrier) (app, node net.Conn) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	check.OK(t, err)
	var ends [2]net.Conn
	for n, fd := range pair {
		file := os.NewFile(uintptr(fd), "socket")
		ends[n], err = net.FileConn(file)
		check.OK(t, errors.Join(err, file.Close()))
		t.Cleanup(func() { _ = ends[n].Close() })
	}
	return ends[0], newDurableConn(ends[1], b, time.Hour)
}

func TestOneWaitClearsWhatHadArrivedAndNothingLater(t *testing.T) {
	b := &busyBarrier{outcome: func(context.Context) error { return nil }}
	app, node := behind(t, b)
	for round := 1; round <= 2; round++ {
		_, err := app.Write(make([]byte, 4000))
		check.OK(t, err)
		for range 40 {
			_, err = io.ReadFull(node, make([]byte, 100))
			check.OK(t, err)
		}
		check.Equal(t, "waits", b.waits, round)
	}
	check.OK(t, app.Close())
	_, err := node.Read(make([]byte, 1))
	check.Equal(t, "the end of the stream", err, io.EOF)
	check.Equal(t, "waits, with one for the end", b.waits, 3)
}

func TestNothingIsReadAfterAWaitHasFailed(t *testing.T) {
	b := &busyBarrier{outcome: func(context.Context) error { return errors.New("the bucket is down") }}
	app, node := behind(t, b)
	_, err := io.WriteString(app, "HTTP/1.1 200 OK")
	check.OK(t, err)
	for range 2 {
		n, err := node.Read(make([]byte, 4))
		if refusal, _ := errors.AsType[*gate.Refusal](err); n > 0 || refusal == nil || refusal.Reason != gate.NotDurable {
			t.Fatalf("read %d bytes: %v", n, err)
		}
		b.outcome = func(context.Context) error { return nil }
	}
}

func TestClosingAConnectionEndsItsWait(t *testing.T) {
	b := new(busyBarrier)
	app, node := behind(t, b)
	b.outcome = func(ctx context.Context) error {
		check.OK(t, node.Close())
		<-ctx.Done()
		return ctx.Err()
	}
	_, err := io.WriteString(app, "x")
	check.OK(t, err)
	if n, err := node.Read(make([]byte, 1)); n > 0 || !errors.Is(err, net.ErrClosed) {
		t.Errorf("read %d bytes: %v", n, err)
	}
}

// lapsingFence is the fence of a node whose instance may be taken over.
type lapsingFence struct {
	Fence
	refusal error
}

func (f *lapsingFence) AwaitLease(context.Context, catalog.Resolved) error { return f.refusal }

func TestSuccessDoesNotCountIfTheInstanceWasTakenOverBeforeItsWritesArrived(t *testing.T) {
	for _, refusal := range []error{nil, errors.New("another node has taken it over")} {
		fence := new(lapsingFence)
		b := &busyBarrier{outcome: func(context.Context) error {
			fence.refusal = refusal
			return nil
		}}
		exec := &auxiliary{launch: &launch{launcher: &Launcher{hurried: t.Context()}, cfg: &Config{Fence: fence}, barrier: b, done: make(chan struct{})}}
		exec.ending.Exit.Known = true
		close(exec.done)
		if got := exec.Wait(t.Context()).NotDurable; !errors.Is(got, refusal) {
			t.Errorf("got %v, want %v", got, refusal)
		}
	}
}
