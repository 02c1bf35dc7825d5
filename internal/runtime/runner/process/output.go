package process

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/logs"
)

const (
	outputFile = "output"
	pipeFile   = "pipe"

	// maxLargePipes is half the number of enlarged pipes that Linux allows a user other than root. Once
	// a user is over the full limit, the kernel makes that user's new pipes tiny.
	maxLargePipes = 32
)

// openOutput gives cmd its three standard files.
//
// On Linux the launch writes to a named pipe. A regular file would be truncated by any program that
// opened /dev/stderr for writing, and could be filled faster than it is drained. The launch has the
// pipe open for reading too, so a write never fails for lack of a reader.
func (l *launch) openOutput(cmd *command, spec runner.Spec) (err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	cmd.files = append(cmd.files, null)
	if l.spool, err = logs.OpenSpool(l.file(outputFile)); err != nil {
		return err
	}
	path, flags := l.file(outputFile), syscall.O_WRONLY|syscall.O_APPEND
	piped := runtime.GOOS == "linux" && spec.Stdio == nil
	if piped {
		path, flags = l.file(pipeFile), syscall.O_RDWR
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			return &fs.PathError{Op: "mkfifo", Path: path, Err: err}
		}
	}
	fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0) // os.OpenFile would make a pipe non-blocking.
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	if piped && (os.Geteuid() == 0 || len(l.runner.live.of(nil)) < maxLargePipes) {
		logs.Enlarge(fd)
	}
	out := os.NewFile(uintptr(fd), path)
	cmd.files = append(cmd.files, out, out)
	if cmd.user != nil { // The launch's user must own the file, or it could not open /dev/stdout.
		if err := out.Chown(cmd.user.UID, cmd.user.GID); err != nil {
			return err
		}
	}
	if !piped {
		return nil
	}
	writer, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "dup", Path: path, Err: err}
	}
	return l.feedSpool(os.NewFile(uintptr(writer), path))
}

// feedSpool makes the launch's spool read from the launch's pipe. A launch with no pipe writes to the
// spool directly. writer is passed to [logs.Spool.Feed], or closed after an error.
func (l *launch) feedSpool(writer *os.File) (err error) {
	defer func() {
		if err != nil && writer != nil {
			_ = writer.Close() // Nothing was written to it.
		}
	}()
	pipe, err := openPipe(l.file(pipeFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if _, err := l.spool.Feed(pipe, writer, l.outputShare); err != nil {
		return err
	}
	l.runner.standby.add(l, pipe)
	return nil
}

// openPipe opens the reading end of a named pipe. The file is non-blocking, and is
// kept out of Go's poller, which would be woken by every write.
func openPipe(path string) (*os.File, error) {
	const flags = syscall.O_NONBLOCK | syscall.O_NOFOLLOW | syscall.O_CLOEXEC
	reader, err := syscall.Open(path, syscall.O_RDONLY|flags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	// Open and close a writer. The kernel reports end of file to a reader only after that
	// reader has seen a writer, and the launch may already have ended.
	writer, err := syscall.Open(path, syscall.O_WRONLY|flags, 0)
	if err == nil {
		// os.NewFile keeps a blocking descriptor out of the poller.
		err = errors.Join(syscall.Close(writer), syscall.SetNonblock(reader, false))
	}
	pipe := os.NewFile(uintptr(reader), path)
	if err := errors.Join(err, syscall.SetNonblock(reader, true)); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "open", Path: path, Err: err}, pipe.Close())
	}
	return pipe, nil
}

func (l *launch) outputShare() int64 {
	siblings := l.runner.live.of([]name.ID{l.record.Label.InstanceID})
	return logs.Share(l.runner.logLimit, len(siblings))
}
