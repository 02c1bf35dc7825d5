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
	// inputPoll is how soon a terminal is let go of, in milliseconds.
	inputPoll = 50
	// maxEntered is how much is kept of what a check prints.
	maxEntered = 64 << 10
)

// streams joins a container to standard files. Its goroutines end once it is closed.
type streams struct {
	engine  client.HijackedResponse
	drained chan struct{} // closed at the end of its output
}

func (l *launch) attach(ctx context.Context, stdio [3]*os.File) (*streams, error) {
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	attached, err := l.runner.engine.ContainerAttach(ctx, l.Container.ID, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, err
	}
	s := &streams{engine: attached.HijackedResponse, drained: make(chan struct{})}
	go func() {
		_, _ = io.Copy(s.engine.Conn, input{stdio[0], s.drained}) // The command sees the end, whatever its cause.
		_ = s.engine.CloseWrite()
	}()
	go func() {
		defer close(s.drained)
		if _, err := stdcopy.StdCopy(stdio[1], stdio[2], s.engine.Reader); err != nil {
			_, _ = io.Copy(io.Discard, s.engine.Reader) // Its reader has gone, and the command must not block.
		}
	}()
	return s, nil
}

// drain waits for the last output, but not for ever for a reader that has stalled.
func (s *streams) drain() {
	select {
	case <-s.drained:
	case <-time.After(slowCall):
	}
}

func (s *streams) close() { s.engine.Close() }

// input reads a file only when it has something, so that no read outlasts the
// command and takes what is typed next.
type input struct {
	file *os.File
	done <-chan struct{}
}

func (in input) Read(p []byte) (int, error) {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(in.file.Fd()), Events: unix.POLLIN}}, inputPoll)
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

// Enter implements [runner.Enterer]. The engine cannot end a command, so one that overruns is left to the container.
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
