package fakenode

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/cli/cli"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// Caller is someone who calls a node: its owner, or the holder of a token.
type Caller struct {
	Secret string // the token that it presents

	t    *testing.T
	node *Node
	via  func(*parts) *listener // nil for the admin socket
}

// Bearer makes a token with the flags of `torpor token create`, and returns its holder.
func (n *Node) Bearer(tokenName string, flags ...string) Caller {
	n.t.Helper()
	secret := n.Run(append([]string{"token", "create", tokenName}, flags...)...)
	return Caller{Secret: strings.TrimSpace(secret), t: n.t, node: n, via: func(p *parts) *listener { return p.bearers }}
}

// Dial connects to the node that is running.
func (c Caller) Dial() (net.Conn, error) {
	switch running := c.node.current(); {
	case running == nil:
		return nil, client.ErrNoNode
	case c.via == nil:
		return running.admins.dial()
	default:
		return c.via(running).dial()
	}
}

func (c Caller) transport() *http.Transport {
	dial := func(context.Context, string, string) (net.Conn, error) { return c.Dial() }
	return &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}
}

// API returns a client that calls the node as this caller.
func (c Caller) API() *client.Client { return client.Over(c.transport(), c.Secret) }

// Send makes a whole request, whose headers are given as pairs. Any goroutine may call it.
func (c Caller) Send(method, host, target, body string, headers ...string) Reply {
	ctx, cancel := context.WithTimeout(c.t.Context(), waitTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+host+target, strings.NewReader(body))
	if err != nil {
		return Reply{Err: err}
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := c.transport().RoundTrip(req)
	if err != nil {
		return Reply{Err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(text), Err: err}
}

// Expect makes a call that must get the status, and returns the reply's body.
func (c Caller) Expect(status int, method, target, body string) string {
	c.t.Helper()
	r := c.Send(method, "node", target, body, "Authorization", "Bearer "+c.Secret)
	if r.Err != nil || r.Status != status {
		c.t.Errorf("%s %s %.100q: got %v; want status %d", method, target, body, r, status)
	}
	return r.Body
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Command is a torpor command that has begun.
type Command struct {
	Interrupt context.CancelFunc // does what Ctrl-C would

	t              *testing.T
	stdout, stderr buffer
	status         int // set once done is closed
	done           chan struct{}
}

// Begin starts a command.
func (c Caller) Begin(args ...string) *Command { return c.begin("", args) }

func (c Caller) begin(stdin string, args []string) *Command {
	ctx, cancel := context.WithCancel(c.t.Context())
	cmd := &Command{Interrupt: cancel, t: c.t, done: make(chan struct{})}
	c.node.commands.Go(func() {
		defer close(cmd.done)
		defer cancel()
		time.Sleep(time.Millisecond) // No two commands in a row have the same time, as with real ones.
		cmd.status = cli.Call(ctx, c.API(), args, strings.NewReader(stdin), &cmd.stdout, &cmd.stderr)
	})
	return cmd
}

// Wait waits for the command to end.
func (c *Command) Wait() Result {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(time.Hour):
		c.t.Fatalf("the command did not end:\n%s", c.Printed())
	}
	return Result{Stdout: c.stdout.String(), Stderr: c.stderr.String(), Status: c.status}
}

// Printed returns the command's standard error so far, followed by its standard output.
func (c *Command) Printed() string { return c.stderr.String() + c.stdout.String() }

// AwaitLine waits until the command has printed a line with that end.
func (c *Command) AwaitLine(end string) {
	c.t.Helper()
	Eventually(c.t, "the command says "+end, func() bool { return strings.Contains(c.Printed(), end+"\n") })
}

// Try runs a command with the given standard input.
func (c Caller) Try(stdin string, args ...string) Result {
	c.t.Helper()
	return c.begin(stdin, args).Wait()
}

// Run runs a command that must succeed, and returns its standard output.
func (c Caller) Run(args ...string) string {
	c.t.Helper()
	return c.ends(0, args).Stdout
}

// Exits runs a command that must end with the status, and returns its standard error.
func (c Caller) Exits(status int, args ...string) string {
	c.t.Helper()
	return c.ends(status, args).Stderr
}

func (c Caller) ends(status int, args []string) Result {
	c.t.Helper()
	r := c.Try("", args...)
	if r.Status != status {
		c.t.Fatalf("torpor %s: got exit status %d, want %d\n%s%s", strings.Join(args, " "), r.Status, status, r.Stdout, r.Stderr)
	}
	return r
}

// Instances returns the instances that `torpor ls` shows this caller.
func (c Caller) Instances() (names []name.Instance) {
	c.t.Helper()
	for _, s := range check.Decode[[]types.Status](c.t, c.Run("ls", "--json")) {
		names = append(names, s.Instance)
	}
	return names
}

// Caller visits the app to learn its token, and returns the instance as a caller of the control socket.
func (a *App) Caller() Caller {
	a.t.Helper()
	return Caller{Secret: a.Variable("TORPOR_TOKEN"), t: a.t, node: a.Node, via: func(p *parts) *listener { return p.apps }}
}

// OnceBody returns the request that sets a once timer.
func OnceBody(at time.Time, path string) string {
	return fmt.Sprintf(`{"at": %q, "path": %q}`, at.Format(time.RFC3339Nano), path)
}

// SetOnce sets a once timer. The caller must be from [App.Caller].
func (c Caller) SetOnce(timer string, at time.Time, path string) {
	c.t.Helper()
	c.Expect(http.StatusNoContent, http.MethodPut, "/schedule/"+timer, OnceBody(at, path))
}
