package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// Exec runs a command beside an instance, and returns its exit status.
func (c *Client) Exec(ctx context.Context, n name.Instance, args []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	run := call{method: http.MethodPost, path: instancePath(n) + "/exec", query: url.Values{"arg": args}, body: io.NopCloser(stdin)}
	return c.awaitExit(ctx, run, func(line types.ExecLine) error {
		_, outErr := stdout.Write(line.Stdout)
		_, errErr := stderr.Write(line.Stderr)
		return errors.Join(outErr, errErr)
	})
}

// Terminal is the caller's side of a command's terminal.
type Terminal struct {
	Type   string // the value of $TERM
	Size   types.TerminalSize
	Input  <-chan types.TerminalInput
	Screen io.Writer
	// Attached is called once the command has started, which may be after a slow wake.
	Attached func() error
}

// ExecOnTerminal is [Client.Exec] for a command that gets a terminal.
func (c *Client) ExecOnTerminal(ctx context.Context, n name.Instance, args []string, t Terminal) (int, error) {
	body, input := io.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer func() { _ = body.Close() }()
	defer cancel()
	sender.Go(func() {
		for enc := json.NewEncoder(input); ; {
			select {
			case line := <-t.Input:
				_ = enc.Encode(line) // If this fails, the call has ended and says why.
			case <-ctx.Done():
				_ = input.CloseWithError(ctx.Err())
				return
			}
		}
	})
	query := url.Values{"arg": args, "term": {t.Type}, "rows": {strconv.Itoa(t.Size.Rows)}, "columns": {strconv.Itoa(t.Size.Columns)}}
	run := call{method: http.MethodPost, path: instancePath(n) + "/terminal", query: query, body: body}
	attached := sync.OnceValue(t.Attached)
	return c.awaitExit(ctx, run, func(line types.ExecLine) error {
		if line.Attached || len(line.Stdout) > 0 { // The first output may overtake the line that says so.
			if err := attached(); err != nil {
				return err
			}
		}
		_, err := t.Screen.Write(append(line.Stdout, line.Stderr...))
		return err
	})
}

// awaitExit makes a call that runs a command, and returns the command's exit status.
func (c *Client) awaitExit(ctx context.Context, run call, each func(types.ExecLine) error) (int, error) {
	var exit *int
	err := stream(ctx, c, run, func(line types.ExecLine) error {
		exit = line.Exit
		return each(line)
	})
	if exit == nil {
		return 0, cmp.Or(err, lost(io.EOF))
	}
	return *exit, nil
}
