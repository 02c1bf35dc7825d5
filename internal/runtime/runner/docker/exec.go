package docker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// inputPoll is the longest, in milliseconds, that the terminal is still watched
	// after the command has ended.
	inputPoll = 50
	// maxEntered is how many bytes of a check command's output are kept.
	maxEntered = 64 << 10
)

// streams connects a container to an exec's standard files. Its goroutines end once it is closed.
type streams struct {
	engine  client.HijackedResponse
	drained chan struct{} // drained is closed at the end of the container's output.
}

func (l *launch) attach(ctx context.Context, spec runner.Spec) (*streams, error) {
	stdio := spec.Stdio
	if spec.Terminal != nil {
		return l.attachTerminal(ctx, stdio[0])
	}
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	attached, err := l.runner.engine.ContainerAttach(ctx, l.Container.ID, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, err
	}
	s := &streams{engine: attached.HijackedResponse, drained: make(chan struct{})}
	go func() {
		_, _ = io.Copy(s.engine.Conn, input{stdio[0], s.drained}) // After any error, the command sees the end of its input.
		_ = s.engine.CloseWrite()
	}()
	go func() {
		defer close(s.drained)
		if _, err := stdcopy.StdCopy(stdio[1], stdio[2], s.engine.Reader); err != nil {
			// The output's reader has gone. Discard the rest, so that the command does not block.
			_, _ = io.Copy(io.Discard, s.engine.Reader)
		}
	}()
	return s, nil
}

// drain waits for the last output, with a timeout in case its reader has stalled.
func (s *streams) drain() {
	select {
	case <-s.drained:
	case <-time.After(slowCall):
	}
}

func (s *streams) close() { s.engine.Close() }

// input reads a file only when data is available. So no read is still pending
// after the command has ended, to steal what the user types next.
type input struct {
	file *os.File
	done <-chan struct{}
}

func (in input) Read(p []byte) (int, error) {
	raw, err := in.file.SyscallConn() // Unlike Fd, this is safe while the file's owner closes it.
	if err != nil {
		return 0, err
	}
	for {
		var n int
		closed := raw.Control(func(fd uintptr) { n, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, inputPoll) })
		if closed != nil {
			return 0, closed
		}
		select {
		case <-in.done:
			return 0, io.EOF
		default:
		}
		if n > 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return in.file.Read(p)
		}
	}
}

// Enter implements [runner.Enterer]. The engine cannot stop such a command, so a
// command that overruns keeps running until the container stops.
func (l *launch) Enter(ctx context.Context, command manifest.Command, emit func(time.Time, []string)) (runner.Exit, error) {
	engine := l.runner.engine
	created, err := engine.ExecCreate(ctx, l.Container.ID, client.ExecCreateOptions{Cmd: command.Argv(), AttachStdout: true, AttachStderr: true})
	if err != nil {
		return runner.Exit{}, l.runner.explain(err)
	}
	attached, err := engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return runner.Exit{}, l.runner.explain(err)
	}
	defer attached.Close()
	defer context.AfterFunc(ctx, attached.Close)()
	var printed head
	_, err = stdcopy.StdCopy(&printed, &printed, attached.Reader)
	if printed.Len() > 0 {
		emit(time.Now(), strings.Split(strings.TrimRight(printed.String(), "\r\n"), "\n"))
	}
	for err == nil {
		var found client.ExecInspectResult
		if found, err = engine.ExecInspect(ctx, created.ID, client.ExecInspectOptions{}); err == nil && !found.Running {
			return runner.Exit{Known: true, Status: found.ExitCode}, nil
		}
		err = cmp.Or(err, wait.For(ctx, inputPoll*time.Millisecond))
	}
	return runner.Exit{}, cmp.Or(context.Cause(ctx), err)
}

// head keeps the start of what is written to it.
type head struct{ bytes.Buffer }

func (h *head) Write(p []byte) (int, error) {
	h.Buffer.Write(p[:min(len(p), maxEntered-h.Len())])
	return len(p), nil
}
