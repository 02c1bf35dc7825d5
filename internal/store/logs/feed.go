package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// pipeSize is a pipe's default capacity.
	pipeSize = 64 << 10
	// maxPipeSize is the largest capacity that an unprivileged process can ask for.
	maxPipeSize = 1 << 20
	// The reader pauses after each transfer, so that an app which prints a line for each request does
	// not wake the node each time. The pause is very short while the app prints a lot.
	minPause = 100 * time.Microsecond
	maxPause = 10 * time.Millisecond
	// roomPause is how often a full spool is checked for room.
	roomPause = 5 * time.Millisecond
)

// Share returns how much undrained output each of an instance's launches may have, given the
// limit on the instance's log. The launches together get a quarter of that limit.
func Share(limit int64, launches int) int64 {
	return min(max(limit/4/int64(max(launches, 1)), pipeSize), maxBacklog/2)
}

// AwaitRoom returns once the spool has less than share bytes waiting to be drained, or when ctx ends.
func (s *Spool) AwaitRoom(ctx context.Context, share func() int64) error {
	for !s.hasRoom(share) {
		if err := wait.For(ctx, roomPause); err != nil {
			return err
		}
	}
	return nil
}

// hasRoom reports whether the spool can take more output. It calls share only if the answer depends on
// it. After an error it reports true, because otherwise the writer could wait for ever.
func (s *Spool) hasRoom(share func() int64) bool {
	info, err := s.file.Stat()
	if err != nil || info.Size()-s.drained.Load() < pipeSize {
		return true
	}
	// Another process may be draining the spool.
	if saved, err := loadBookmark(s.markPath()); err == nil && saved.offset <= info.Size() {
		return info.Size()-max(saved.offset, s.drained.Load()) < share()
	}
	return info.Size()-s.drained.Load() < share()
}

// feed transfers what a launch writes to a named pipe into the launch's spool.
type feed struct {
	pipe   *os.File
	raw    syscall.RawConn
	writer *os.File // see [Spool.Feed]
	waiter *pipeWaiter
	spool  *Spool
	stop   context.CancelFunc
	ended  chan struct{}

	mu   sync.Mutex // held while output is transferred; guards lost
	lost error      // why output was last thrown away, until Drain has reported it
}

// Feed makes the spool take its output from the reading end of a pipe. The pipe must be
// non-blocking, and the spool takes ownership of it. While more than share bytes wait to be
// drained, the pipe is left to fill, which slows its writer. ended is closed once the pipe is
// empty and its last writer has gone. Call Feed before any other method.
//
// writer, unless nil, is a writing end that shares its flags with the launch's end. The spool owns
// it too, and it counts as a writer until Close. The spool uses it to keep the launch's end
// blocking. Node.js would make that end non-blocking for all of the launch's processes, which
// would then buffer or lose the output that does not fit in the pipe.
//
// Any number of processes may feed one spool from one pipe at once, and any of
// them may be killed, with no loss of output.
func (s *Spool) Feed(pipe, writer *os.File, share func() int64) (ended <-chan struct{}, _ error) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	waiter, err := newPipeWaiter()
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	s.feed = &feed{pipe: pipe, raw: raw, writer: writer, waiter: waiter, spool: s, stop: stop, ended: make(chan struct{})}
	go s.feed.run(ctx, share)
	return s.feed.ended, nil
}

func (f *feed) run(ctx context.Context, share func() int64) {
	defer close(f.ended)
	for pause := maxPause; ; {
		for !f.spool.hasRoom(share) && !f.isAbandoned() {
			if wait.For(ctx, roomPause) != nil {
				return
			}
		}
		var moved int
		var end error
		// The pipe is closed only after run has returned, so Control cannot fail.
		_ = f.raw.Control(func(fd uintptr) {
			if end = f.waiter.await(int(fd)); end == nil {
				moved, end = f.transfer(int(fd))
			}
		})
		if end != nil && !errors.Is(end, syscall.EAGAIN) {
			return
		}
		if f.writer != nil {
			_ = syscall.SetNonblock(int(f.writer.Fd()), false) // The writer stays open until run has returned.
		}
		if moved > pipeSize/2 {
			pause = minPause
		} else {
			pause = backoff.Next(pause, minPause, maxPause)
		}
		if wait.For(ctx, pause) != nil {
			return
		}
	}
}

// isAbandoned reports whether the pipe's last writer has gone, so that no more output will come.
func (f *feed) isAbandoned() (abandoned bool) {
	_ = f.raw.Control(func(fd uintptr) { abandoned = isHungUp(int(fd)) }) // The pipe stays open until run has returned.
	return abandoned
}

// transfer appends what is in the pipe to the spool. It returns [syscall.EAGAIN] if the
// pipe is empty, and [io.EOF] if nothing more can come. Output that the spool cannot take
// is discarded, because a full disk must not block the app.
func (f *feed) transfer(pipe int) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !isReadable(pipe) {
		return 0, syscall.EAGAIN
	}
	moved, err := appendFromPipe(f.spool.file, pipe)
	if err != nil && !errors.Is(err, syscall.EAGAIN) {
		f.lost = fmt.Errorf("keep output: %w", err)
		moved, err = syscall.Read(pipe, make([]byte, pipeSize))
	}
	if moved == 0 && err == nil {
		return 0, io.EOF
	}
	return moved, err
}

// flush transfers what is in the pipe now. Unless the launch has ended, it does so only if the spool has room.
func (f *feed) flush(final bool) error {
	if final || f.spool.hasRoom(func() int64 { return pipeSize }) {
		_ = f.raw.Control(func(fd uintptr) { _, _ = f.transfer(int(fd)) }) // Any error that matters is recorded in lost.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	lost := f.lost
	f.lost = nil
	return lost
}

func (f *feed) close() error {
	f.stop()
	err := f.waiter.close()
	<-f.ended
	if f.writer != nil {
		err = errors.Join(err, f.writer.Close())
	}
	return errors.Join(err, f.pipe.Close())
}
