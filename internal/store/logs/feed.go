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
	// pipeSize is what a pipe holds, unless its writer has asked for more.
	pipeSize = 64 << 10
	// maxPipeSize is the most that a writer with no special powers can ask for.
	maxPipeSize = 1 << 20
	// The reader rests after each move, so that an app which prints a line for each
	// request does not wake it for each. It hardly rests while the app prints a lot.
	minRest = 100 * time.Microsecond
	maxRest = 10 * time.Millisecond
	// roomPause is how often a full spool is looked at.
	roomPause = 5 * time.Millisecond
)

// Share returns how much output each of an instance's launches may have waiting to be drained,
// given the limit on the instance's log. Together they have a quarter of that.
func Share(limit int64, launches int) int64 {
	return min(max(limit/4/int64(max(launches, 1)), pipeSize), maxBacklog/2)
}

// AwaitRoom returns once less of the spool than share is waiting to be drained, or when ctx ends.
func (s *Spool) AwaitRoom(ctx context.Context, share func() int64) error {
	for !s.hasRoom(share) {
		if err := wait.For(ctx, roomPause); err != nil {
			return err
		}
	}
	return nil
}

// hasRoom calls share only if the answer depends on it. In doubt there is room, or the writer could wait for ever.
func (s *Spool) hasRoom(share func() int64) bool {
	info, err := s.file.Stat()
	if err != nil || info.Size()-s.drained.Load() < pipeSize {
		return true
	}
	if saved, err := loadBookmark(s.markPath()); err == nil && saved.offset <= info.Size() { // Another process may be draining it.
		return info.Size()-max(saved.offset, s.drained.Load()) < share()
	}
	return info.Size()-s.drained.Load() < share()
}

// feed moves what a launch writes to a named pipe into its spool.
type feed struct {
	pipe   *os.File
	raw    syscall.RawConn
	writer *os.File // see [Spool.Feed]
	bell   *bell
	spool  *Spool
	stop   context.CancelFunc
	ended  chan struct{}

	mu   sync.Mutex // held while output is moved; guards lost
	lost error      // why output was last thrown away, until Drain has reported it
}

// Feed has the spool take its output from the reading end of a pipe, which it then owns and which must not block.
// While more than share is waiting to be drained, the pipe is left to fill, and so slows its writer.
// ended is closed once the pipe has had writers and has none, and is empty. Call Feed before any other method.
//
// writer, unless nil, shares its flags with the launch's own end, and is then owned too; it counts as a writer until Close.
// It is kept blocking. Node.js would turn that off for all the launch's processes, and queue in memory, or lose, what the pipe has no room for.
//
// Any number of processes may feed one spool from one pipe at once, and any may be killed, with no loss.
func (s *Spool) Feed(pipe, writer *os.File, share func() int64) (ended <-chan struct{}, _ error) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	bell, err := newBell()
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	s.feed = &feed{pipe: pipe, raw: raw, writer: writer, bell: bell, spool: s, stop: stop, ended: make(chan struct{})}
	go s.feed.run(ctx, share)
	return s.feed.ended, nil
}

func (f *feed) run(ctx context.Context, share func() int64) {
	defer close(f.ended)
	for rest := maxRest; ; {
		for !f.spool.hasRoom(share) && !f.isAbandoned() {
			if wait.For(ctx, roomPause) != nil {
				return
			}
		}
		var moved int
		var end error
		// The pipe is closed only once this has returned.
		_ = f.raw.Control(func(fd uintptr) {
			if end = f.bell.await(int(fd)); end == nil {
				moved, end = f.move(int(fd))
			}
		})
		if end != nil && !errors.Is(end, syscall.EAGAIN) {
			return
		}
		if f.writer != nil {
			_ = syscall.SetNonblock(int(f.writer.Fd()), false) // It is open while run is.
		}
		if moved > pipeSize/2 {
			rest = minRest
		} else {
			rest = backoff.Next(rest, minRest, maxRest)
		}
		if wait.For(ctx, rest) != nil {
			return
		}
	}
}

// isAbandoned reports whether the pipe's last writer has gone, so that what is in it is all that will come.
func (f *feed) isAbandoned() (abandoned bool) {
	_ = f.raw.Control(func(fd uintptr) { abandoned = isHungUp(int(fd)) }) // It is open while run is.
	return abandoned
}

// move takes what is in the pipe. It returns [syscall.EAGAIN] if that is nothing, and [io.EOF] if nothing more can come.
// What the spool cannot take is thrown away, since a full disk must not halt the app.
func (f *feed) move(pipe int) (int, error) {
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

// flush moves what is in the pipe now. Unless the launch has ended, it does so only if there is room.
func (f *feed) flush(final bool) error {
	if final || f.spool.hasRoom(func() int64 { return pipeSize }) {
		_ = f.raw.Control(func(fd uintptr) { _, _ = f.move(int(fd)) }) // What matters of an error is in lost.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	lost := f.lost
	f.lost = nil
	return lost
}

func (f *feed) close() error {
	f.stop()
	err := f.bell.close()
	<-f.ended
	if f.writer != nil {
		err = errors.Join(err, f.writer.Close())
	}
	return errors.Join(err, f.pipe.Close())
}
