package docker

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/moby/moby/client"
	"golang.org/x/term"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/terminal"
)

// A container cannot be given one of the machine's terminals. The engine makes one inside it,
// and the runner copies keys, output and size between that and the spec's device.

// detachKeys replaces the engine's Ctrl-P Ctrl-Q, which cannot be turned off, and which
// would hold back each Ctrl-P. Nobody types this sequence.
const detachKeys = "ctrl-^,ctrl-],ctrl-_,ctrl-@,ctrl-^,ctrl-]"

// addTerminal changes a container's options if its spec asks for a terminal.
func addTerminal(options client.ContainerCreateOptions, spec runner.Spec) {
	if spec.Terminal == nil {
		return
	}
	options.Config.Tty = true
	// A container's first process ignores the signals that it does not handle, and so would ignore Ctrl-C.
	options.HostConfig.Init = new(true)
	if size, err := terminal.SizeOf(spec.Stdio[0]); err == nil {
		options.HostConfig.ConsoleSize = [2]uint{uint(size.Rows), uint(size.Columns)}
	}
}

// attachTerminal is [launch.attach] for a container that has a terminal.
func (l *launch) attachTerminal(ctx context.Context, device *os.File) (*streams, error) {
	// Only the container's terminal may echo keys and turn them into signals.
	if _, err := term.MakeRaw(int(device.Fd())); err != nil {
		return nil, fmt.Errorf("set up its terminal: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	attached, err := l.runner.engine.ContainerAttach(ctx, l.Container.ID, client.ContainerAttachOptions{
		Stream: true, Stdin: true, Stdout: true, Stderr: true, DetachKeys: detachKeys,
	})
	if err != nil {
		return nil, err
	}
	s := &streams{engine: attached.HijackedResponse, drained: make(chan struct{})}
	go func() {
		_, _ = io.Copy(s.engine.Conn, input{device, s.drained}) // Any error means that one side has gone.
		select {
		case <-s.drained:
		default: // The user has gone. Tell the command, as the kernel tells a process.
			_ = l.kill(l.runner.open, "HUP")
		}
	}()
	go func() {
		defer close(s.drained)
		if _, err := io.Copy(device, s.engine.Reader); err != nil {
			_, _ = io.Copy(io.Discard, s.engine.Reader) // Otherwise the command would block on its output.
		}
	}()
	return s, nil
}

// followTerminal keeps a started container's terminal at the size of the spec's, until the container ends.
func (l *launch) followTerminal(spec runner.Spec) {
	if spec.Terminal == nil {
		return
	}
	l.resizeTerminal(spec.Stdio[0]) // An engine older than Docker 23 ignores the size in the container's options.
	spec.Terminal.Attached()
	l.runner.work.Go(func() {
		for {
			select {
			case <-spec.Terminal.Resized:
				l.resizeTerminal(spec.Stdio[0])
			case <-l.exited:
				return
			case <-l.runner.open.Done():
				return
			}
		}
	})
}

func (l *launch) resizeTerminal(device *os.File) {
	size, err := terminal.SizeOf(device)
	if err != nil {
		return // The user has gone.
	}
	ctx, cancel := context.WithTimeout(l.runner.open, quickCall)
	defer cancel()
	// This fails if the command has ended already.
	_, _ = l.runner.engine.ContainerResize(ctx, l.Container.ID, client.ContainerResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)})
}
