// Package probe checks a launch's readiness, to find the moment at which it can take requests.
package probe

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// The pause between checks never grows, because a visitor may be waiting. It
// depends on what a check costs the app.
const (
	listenerPause = 500 * time.Microsecond // A refused connection costs the app nothing.
	requestPause  = 5 * time.Millisecond   // A request costs a line in the app's log.
	commandPause  = 25 * time.Millisecond  // A command costs a process.
)

const (
	// firstTimeout bounds the first check. Each check that times out doubles the timeout,
	// so neither one lost request nor a slow first page fails the start.
	firstTimeout = 2 * time.Second
	// A response is read up to these limits, because some servers log an error if the client leaves early.
	maxBody         = 1 << 20
	maxBodyWait     = 50 * time.Millisecond
	firstRunSamples = 3
	// maxQuote bounds what an error repeats of a command's output.
	maxQuote = 200
)

// Probe is the readiness check of one launch.
type Probe struct {
	manifest.Ready
	FirstRun     bool // FirstRun makes a Samples of zero mean firstRunSamples, and not one.
	Protocol     manifest.Protocol
	Scheme, Host string // Scheme and Host are what a visitor's request would have.

	Dial func(context.Context) (net.Conn, error) // Dial is [runner.Launch.Dial]. It is nil for an app with no listener.
	// Failing, unless nil, is called for each check that fails although the launch is listening.
	Failing func(error)
	Run     Run // runs Ready.Command
}

// Run runs a command, as [runner.Run] does.
type Run func(ctx context.Context, emit func(time.Time, []string)) (runner.Exit, error)

// Await returns once enough checks in a row have passed, with the last check's HTTP status if it
// had one. If ctx ends first, Await returns the reason for the last failure.
func (p Probe) Await(ctx context.Context) (status int, err error) {
	failure, timeout := errors.New("its first check had not ended"), firstTimeout
	samples := p.Samples
	if samples == 0 && p.FirstRun {
		samples = firstRunSamples
	}
	for passes := 0; ; {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		status, pause, err := p.check(attempt)
		expired := attempt.Err() != nil
		cancel()
		switch {
		case err == nil:
			passes++
			if passes >= samples {
				return status, nil
			}
			failure = fmt.Errorf("only %d of %d checks in a row had passed", passes, samples)
			if p.Samples == 0 && ctx.Err() == nil {
				// Do not pause, since requests may be waiting. Only an app that sets
				// ready.samples gets pauses between its samples.
				continue
			}
		case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) && !expired:
		case expired:
			passes = 0
			failure = fmt.Errorf("its check got no answer in %s", timeout)
			timeout = 2 * timeout
		default:
			passes, failure = 0, err
			if p.Failing != nil && !errors.Is(err, runner.ErrNotListening) {
				p.Failing(err)
			}
		}
		if wait.For(ctx, pause) != nil {
			return 0, failure
		}
	}
}

// AnswersOn reports whether the check passes on another listener. It reports false for
// a kind of check that any listener would pass, even a debugger's.
func (p Probe) AnswersOn(ctx context.Context, dial func(context.Context) (net.Conn, error)) bool {
	ctx, cancel := context.WithTimeout(ctx, firstTimeout)
	defer cancel()
	p.Dial = dial
	status, _, err := p.check(ctx)
	return err == nil && (status != 0 || p.Check == manifest.CheckPostgres || p.Check == manifest.CheckRedis || p.Check == manifest.CheckMariaDB)
}

// Passes reports whether one check passes.
func (p Probe) Passes(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, firstTimeout)
	defer cancel()
	_, _, err := p.check(ctx)
	return err == nil
}

// check checks once, and returns how long to pause before the next.
func (p Probe) check(ctx context.Context) (status int, pause time.Duration, err error) {
	if p.Dial != nil {
		conn, err := p.Dial(ctx)
		if err != nil {
			return 0, listenerPause, err
		}
		switch p.Check {
		case manifest.CheckHTTP, manifest.CheckHTTPStrict:
			status, err = p.request(ctx, conn)
		case manifest.CheckPostgres:
			err = askPostgres(ctx, conn)
		case manifest.CheckRedis:
			err = askRedis(ctx, conn)
		case manifest.CheckMariaDB:
			err = askMariaDB(ctx, conn)
		case manifest.CheckTCP, manifest.CheckRunning, manifest.CheckCommand, manifest.CheckAuto, manifest.CheckExit:
		}
		_ = conn.Close()
		if status != 0 || err != nil {
			return status, requestPause, err
		}
	}
	if p.Check == manifest.CheckCommand {
		return 0, commandPause, Succeeds(ctx, "ready.command", p.Run)
	}
	return 0, requestPause, nil
}

func (p Probe) request(ctx context.Context, conn net.Conn) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req, err := proxy.NewRequest(ctx, http.MethodGet, p.Scheme, p.Host, p.Path)
	if err != nil {
		return 0, err
	}
	req.Header.Set("User-Agent", "torpor-probe")
	resp, err := p.roundTrip(req, conn)
	if err != nil {
		return 0, fmt.Errorf("GET %s: %w", p.Path, err)
	}
	defer time.AfterFunc(maxBodyWait, cancel).Stop()
	_, _ = io.CopyN(io.Discard, resp.Body, maxBody)
	_ = resp.Body.Close()

	status := resp.StatusCode
	if status >= 500 || p.Check == manifest.CheckHTTPStrict && (status < 200 || status >= 400) {
		return status, fmt.Errorf("GET %s answered %d", p.Path, status)
	}
	return status, nil
}

// roundTrip sends the check's request. For HTTP/1.1 it avoids starting a
// transport's three goroutines, since a visitor may be waiting.
func (p Probe) roundTrip(req *http.Request, conn net.Conn) (*http.Response, error) {
	if p.Protocol == manifest.H2C {
		return proxy.NewTransport(p.Protocol, func(context.Context) (net.Conn, error) { return conn, nil }).RoundTrip(req)
	}
	context.AfterFunc(req.Context(), func() { _ = conn.Close() })
	req.Close = true
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	for answers := bufio.NewReader(io.LimitReader(conn, 2*maxBody)); ; {
		if resp, err := http.ReadResponse(answers, req); err != nil || resp.StatusCode >= http.StatusOK {
			return resp, cmp.Or(req.Context().Err(), err)
		}
	}
}

// Succeeds runs the command that a manifest key sets. Unless the command exits
// with 0, the error says how it ended and quotes its last line.
func Succeeds(ctx context.Context, key string, run Run) error {
	var lastLine string
	exit, err := run(ctx, func(_ time.Time, lines []string) {
		lastLine = fmt.Sprintf(": %.*s", maxQuote, lines[len(lines)-1])
	})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", key, err)
	case !exit.OK():
		return fmt.Errorf("%s %s%s", key, exit, lastLine)
	}
	return nil
}
