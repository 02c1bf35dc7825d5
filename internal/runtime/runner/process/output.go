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

	// maxLargePipes is half of what Linux allows a user other than root. Past all of that, it makes the user's new pipes tiny.
	maxLargePipes = 32
)

// openOutput gives cmd its three standard files.
//
// On Linux the launch writes to a named pipe. A file would be emptied by whoever opened /dev/stderr
// for writing, and could be filled faster than it is drained. The launch has the pipe open for
// reading too, so a write never fails for lack of a reader.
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
	if cmd.user != nil { // Or it could not open /dev/stdout.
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

// feedSpool has the launch's spool read its pipe. One with no pipe writes to the spool itself.
// writer is as for [logs.Spool.Feed], and is closed after an error.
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
	l.runner.standby.hold(l, pipe)
	return nil
}

// openPipe opens a named pipe's reading end. It does not block, and is not in Go's poller, which every write would wake.
func openPipe(path string) (*os.File, error) {
	const flags = syscall.O_NONBLOCK | syscall.O_NOFOLLOW | syscall.O_CLOEXEC
	reader, err := syscall.Open(path, syscall.O_RDONLY|flags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	// The kernel tells a reader that the last writer has gone only if it has seen one, and the launch may have ended.
	writer, err := syscall.Open(path, syscall.O_WRONLY|flags, 0)
	if err == nil {
		err = errors.Join(syscall.Close(writer), syscall.SetNonblock(reader, false)) // NewFile leaves one that blocks out of the poller.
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
