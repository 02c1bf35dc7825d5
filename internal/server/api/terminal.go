package api

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/terminal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// maxTerminalInput bounds a line of a terminal's input.
const maxTerminalInput = 64 << 10

var terminalType = regexp.MustCompile(`^[\w.+-]{1,64}$`)

// postTerminal runs the command in the query on a new terminal. The request's body is a stream of [types.TerminalInput].
func (s server) postTerminal(out *reply, in *request) error {
	kind := cmp.Or(in.query.Get("term"), "xterm")
	if !terminalType.MatchString(kind) {
		return fault.Invalid.Errorf("%.70q is not a type of terminal: set TERM to one such as xterm-256color", kind)
	}
	rows, _ := strconv.Atoi(cmp.Or(in.query.Get("rows"), "24")) // What is not a number gives zero, which is refused.
	columns, _ := strconv.Atoi(cmp.Or(in.query.Get("columns"), "80"))
	size, err := checkSize(types.TerminalSize{Rows: rows, Columns: columns})
	if err != nil {
		return err
	}
	controller, device, err := terminal.Open(size)
	if err != nil {
		return err
	}
	defer func() { _, _ = controller.Close(), device.Close() }()

	e := newExecution(out, in)
	defer e.cancel(nil)
	attached, resized := make(chan struct{}), make(chan struct{}, 1)
	e.input.Go(func() {
		select {
		case <-attached:
		case <-e.ctx.Done():
			return
		}
		e.send(types.ExecLine{Attached: true})
		if err := feedTerminal(controller, in.Body, resized); err != nil {
			e.cancel(err)
		}
	})
	e.relay(controller, func(b []byte) types.ExecLine { return types.ExecLine{Stdout: b} })
	// An interactive shell ignores the stop signal, but ends when its terminal hangs up.
	e.hangUp = func() { _ = controller.Close() }
	return s.execute(e, [3]*os.File{device, device, device},
		&runner.Terminal{Type: kind, Resized: resized, Attached: sync.OnceFunc(func() { close(attached) })})
}

func checkSize(size types.TerminalSize) (terminal.Size, error) {
	if min(size.Rows, size.Columns) < 1 || max(size.Rows, size.Columns) > math.MaxUint16 {
		return terminal.Size{}, fault.Invalid.Errorf("a terminal's rows and columns must be numbers from 1 to %d", math.MaxUint16)
	}
	return terminal.Size{Rows: uint16(size.Rows), Columns: uint16(size.Columns)}, nil
}

// feedTerminal applies the caller's input to a terminal until that input ends. It ignores the
// terminal's errors, which only mean that the command has ended.
func feedTerminal(controller *os.File, caller io.Reader, resized chan struct{}) error {
	lines := bufio.NewScanner(caller)
	lines.Buffer(nil, maxTerminalInput)
	for lines.Scan() {
		var input types.TerminalInput
		if err := json.Unmarshal(lines.Bytes(), &input); err != nil {
			return fault.Invalid.Errorf("read the terminal's input, which has one JSON object a line: %w", err)
		}
		if input.Size != nil {
			size, err := checkSize(*input.Size)
			if err != nil {
				return err
			}
			_ = terminal.Resize(controller, size)
			wait.Notify(resized)
		}
		_, _ = controller.Write(input.Keys)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fault.Invalid.Errorf("a line of the terminal's input is over the limit of %d KiB", maxTerminalInput>>10)
	}
	return lines.Err()
}
