package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/terminal"
)

// keyPoll is the longest, in milliseconds, that the keyboard is still watched after a command has ended.
const keyPoll = 50

// execOnTerminal joins the user's terminal to a command's, and returns the command's exit status. Once the command
// has started, every key goes to it, Ctrl-C too. However the command ends, the user's terminal is left as it was.
func (c *cli) execOnTerminal(ctx context.Context, node *client.Client, n name.Instance, args []string) (int, error) {
	keyboard, _ := c.stdin.(*os.File)
	if !isTerminal(c.stdin) {
		return 0, fault.Invalid.Errorf("-t needs a terminal, and standard input is not one: leave -t out")
	}
	fd := int(keyboard.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return 0, err
	}
	// These signals are caught, because they would otherwise end this program before it restores the terminal.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var watchers sync.WaitGroup
	defer func() {
		stop()
		watchers.Wait()
		_ = term.Restore(fd, before) // This fails only if the terminal has gone.
	}()
	input := make(chan types.TerminalInput)
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)

	status, err := node.ExecOnTerminal(ctx, n, args, client.Terminal{
		Type: os.Getenv("TERM"), Size: terminalSize(keyboard), Input: input, Screen: c.out,
		Attached: func() error {
			if _, err := term.MakeRaw(fd); err != nil {
				return err
			}
			watchers.Go(func() { sendKeys(ctx, keyboard, input) })
			watchers.Go(func() { sendSizes(ctx, keyboard, resized, input) })
			return nil
		},
	})
	if err != nil && ctx.Err() != nil {
		return 0, errors.New("interrupted, so the command was ended")
	}
	return status, err
}

// terminalSize returns a terminal's size, or the usual size if the terminal has none.
func terminalSize(f *os.File) types.TerminalSize {
	size, _ := terminal.SizeOf(f) // After an error the size is zero.
	return types.TerminalSize{Rows: cmp.Or(int(size.Rows), 24), Columns: cmp.Or(int(size.Columns), 80)}
}

// sendKeys reads only when a key is waiting. So no read is pending after ctx ends, to steal what the user types next.
func sendKeys(ctx context.Context, keyboard *os.File, input chan<- types.TerminalInput) {
	for buffer := make([]byte, 32<<10); ctx.Err() == nil; {
		// macOS cannot poll a terminal, so this uses select.
		var waiting unix.FdSet
		fd := int(keyboard.Fd())
		waiting.Set(fd)
		ready, _ := unix.Select(fd+1, &waiting, nil, nil, &unix.Timeval{Usec: keyPoll * 1000}) // A signal may interrupt it.
		if ready <= 0 || ctx.Err() != nil {
			continue
		}
		n, err := keyboard.Read(buffer)
		if err != nil {
			return
		}
		select {
		case input <- types.TerminalInput{Keys: bytes.Clone(buffer[:n])}:
		case <-ctx.Done():
		}
	}
}

func sendSizes(ctx context.Context, screen *os.File, resized <-chan os.Signal, input chan<- types.TerminalInput) {
	for {
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
		select {
		case input <- types.TerminalInput{Size: new(terminalSize(screen))}:
		case <-ctx.Done():
		}
	}
}
