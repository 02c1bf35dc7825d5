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
	// The event leaves out the arguments, which could contain a secret.
	if err := s.recordAhead(in, auth.ActExec, "ran a command"); err != nil {
		return err
	}
	ours, theirs, err := stdioPipes()
	defer closeAll(ours)
	defer closeAll(theirs)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	// The input may never end. So the response must not wait for it, and the connection cannot be reused.
	out.w.Header().Set("Connection", "close")
	var input, output sync.WaitGroup
	input.Go(func() { feed(ours[0], in.Body, cancel) })

	var sending sync.Mutex
	send := func(line types.ExecLine) {
		sending.Lock()
		defer sending.Unlock()
		if sendLines(out, []types.ExecLine{line}) != nil {
			cancel()
		}
	}
	relay := func(from *os.File, line func([]byte) types.ExecLine) {
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			send(line(buffer[:n]))
		}
	}
	output.Go(func() { relay(ours[1], func(b []byte) types.ExecLine { return types.ExecLine{Stdout: b} }) })
	output.Go(func() { relay(ours[2], func(b []byte) types.ExecLine { return types.ExecLine{Stderr: b} }) })
	output.Go(func() { beat(ctx, send) })

	exit, err := s.control.Instances.Exec(ctx, in.instance, in.query["arg"], theirs)
	err = cmp.Or(err, context.Cause(in.Context())) // If the node ended the command, the exit status would not say why.
	cancel()
	closeAll(theirs)
	output.Wait()
	_ = http.NewResponseController(out.w).SetReadDeadline(time.Now()) // This makes feed return.
	input.Wait()
	if err != nil {
		return err
	}
	if exit.OutOfMemory {
		send(types.ExecLine{Stderr: fmt.Appendf(nil, "torpor: the command %s\n", exit)})
	}
	return sendLines(out, []types.ExecLine{{Exit: new(shellStatus(exit))}})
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
