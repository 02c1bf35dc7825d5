package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

// postExec runs the command in the query. The request's body is its standard input.
func (s server) postExec(out *reply, in *request) error {
	ours, theirs, err := stdioPipes()
	defer closeAll(ours)
	defer closeAll(theirs)
	if err != nil {
		return err
	}
	e := newExecution(out, in)
	defer e.cancel(nil)
	e.input.Go(func() { feed(ours[0], in.Body, func() { e.cancel(nil) }) })
	e.relay(ours[1], func(b []byte) types.ExecLine { return types.ExecLine{Stdout: b} })
	e.relay(ours[2], func(b []byte) types.ExecLine { return types.ExecLine{Stderr: b} })
	return s.execute(e, theirs, nil)
}

// execution is a call that runs a command, with the goroutines that carry the command's input and output.
type execution struct {
	out    *reply
	in     *request
	ctx    context.Context // its end stops the command
	cancel context.CancelCauseFunc
	// hangUp is called if ctx ends while the command runs. It is called again once all output has
	// been sent, and must then interrupt any write to the command.
	hangUp func()

	input, output sync.WaitGroup
	sending       sync.Mutex // guards out
}

func newExecution(out *reply, in *request) *execution {
	// The input may never end. So the response must not wait for it, and the connection cannot be reused.
	out.w.Header().Set("Connection", "close")
	e := &execution{out: out, in: in, hangUp: func() {}}
	e.ctx, e.cancel = context.WithCancelCause(in.Context())
	return e
}

func (e *execution) send(line types.ExecLine) {
	e.sending.Lock()
	defer e.sending.Unlock()
	if sendLines(e.out, []types.ExecLine{line}) != nil {
		e.cancel(nil)
	}
}

// relay sends what is read from a file to the caller, in the background.
func (e *execution) relay(from *os.File, line func([]byte) types.ExecLine) {
	e.output.Go(func() {
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			e.send(line(buffer[:n]))
		}
	})
}

// execute runs the command, closes its standard files, waits for the execution's goroutines, and sends the exit status.
func (s server) execute(e *execution, stdio [3]*os.File, terminal *runner.Terminal) error {
	var exit runner.Exit
	// The event leaves out the arguments, which could contain a secret.
	err := s.recordAhead(e.in, auth.ActExec, "ran a command")
	if err == nil {
		e.output.Go(func() { beat(e.ctx, e.send) })
		stop := context.AfterFunc(e.ctx, e.hangUp)
		exit, err = s.control.Instances.Exec(e.ctx, e.in.instance, e.in.query["arg"], stdio, terminal)
		stop()
	}
	err = cmp.Or(err, context.Cause(e.ctx)) // If the node ended the command, the exit status would not say why.
	e.cancel(nil)
	closeAll(stdio)
	e.output.Wait()
	e.hangUp()
	_ = http.NewResponseController(e.out.w).SetReadDeadline(time.Now()) // This interrupts a read of the input.
	e.input.Wait()
	if err != nil {
		return err
	}
	if exit.OutOfMemory {
		e.send(types.ExecLine{Stderr: fmt.Appendf(nil, "torpor: the command %s\n", exit)})
	}
	return sendLines(e.out, []types.ExecLine{{Exit: new(shellStatus(exit))}})
}

// beat sends an empty line every second until ctx ends. While the command is not reading
// its input, only a failed write can show that the caller has gone.
func beat(ctx context.Context, send func(types.ExecLine)) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
			send(types.ExecLine{})
		case <-ctx.Done():
			return
		}
	}
}

// feed copies the caller's input to the command. After the command has stopped reading, feed reads on
// and discards the input, because only a failed read shows that the caller has gone.
func feed(command *os.File, caller io.Reader, callerGone func()) {
	_, _ = io.Copy(command, caller) // If reading failed, it fails again below.
	_ = command.Close()
	if _, err := io.Copy(io.Discard, caller); err != nil {
		callerGone()
	}
}

func stdioPipes() (ours, theirs [3]*os.File, err error) {
	var errs [3]error
	theirs[0], ours[0], errs[0] = os.Pipe()
	ours[1], theirs[1], errs[1] = os.Pipe()
	ours[2], theirs[2], errs[2] = os.Pipe()
	return ours, theirs, errors.Join(errs[:]...)
}

func closeAll(files [3]*os.File) {
	for _, f := range files {
		_ = f.Close() // It may be nil or closed already.
	}
}

func shellStatus(exit runner.Exit) int {
	if exit.Signal != "" || !exit.Known {
		return 128 + int(cmp.Or(unix.SignalNum(exit.Signal), syscall.SIGKILL))
	}
	return exit.Status
}
