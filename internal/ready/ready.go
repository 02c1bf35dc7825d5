// Package ready finds the moment at which a launch can take requests.
package ready

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/proxy"
	"github.com/torpor-host/torpor/internal/runner"
)

// The pause between checks never grows, and depends on what a check costs the app.
const (
	listenerPause = 500 * time.Microsecond // nothing
	requestPause  = 5 * time.Millisecond   // a request, and a line in its log
	commandPause  = 25 * time.Millisecond  // a process
)

const (
	// firstPatience bounds the first check. Each that runs out doubles it, so
	// that neither one lost request nor a slow first page fails the start.
	firstPatience = 2 * time.Second
	// A response is read this far, as some servers log an error if it is not.
	maxBody     = 1 << 20
	maxBodyWait = 50 * time.Millisecond
	// maxQuote bounds what an error repeats of a command's output.
	maxQuote = 200
)

// Probe is the readiness check of one launch.
type Probe struct {
	manifest.Ready // a Samples of zero means one
	Protocol       manifest.Protocol
	Scheme, Host   string // as a visitor's request would have them

	Dial func(context.Context) (net.Conn, error) // as [runner.Launch.Dial]
	// Run runs Ready.Command, as [runner.Run] does.
	Run func(ctx context.Context, emit func(time.Time, []string)) (runner.Exit, error)
}

// Await returns once enough checks in a row have passed, with the last one's
// HTTP status if it had one. If ctx ends first, it returns why the last failed.
func (p Probe) Await(ctx context.Context) (status int, err error) {
	failure, patience := errors.New("its first check had not ended"), firstPatience
	for passes := 0; ; {
		attempt, cancel := context.WithTimeout(ctx, patience)
		status, pause, err := p.check(attempt)
		expired := attempt.Err() != nil
		cancel()
		switch {
		case err == nil:
			if passes++; passes >= p.Samples {
				return status, nil
			}
			failure = fmt.Errorf("only %d of %d checks in a row had passed", passes, p.Samples)
		case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) && !expired:
		case expired:
			passes, failure, patience = 0, fmt.Errorf("its check got no answer in %s", patience), 2*patience
		default:
			passes, failure = 0, err
		}
		select {
		case <-ctx.Done():
			return 0, failure
		case <-time.After(pause):
		}
	}
}

// check checks once, and returns how long to pause before the next.
func (p Probe) check(ctx context.Context) (status int, pause time.Duration, err error) {
	conn, err := p.Dial(ctx)
	if err != nil {
		return 0, listenerPause, err
	}
	defer func() { _ = conn.Close() }()
	switch p.Check {
	case manifest.CheckHTTP, manifest.CheckHTTPStrict:
		status, err = p.request(ctx, conn)
		return status, requestPause, err
	case manifest.CheckCommand:
		_ = conn.Close() // A server may take one connection at a time.
		return 0, commandPause, p.command(ctx)
	case manifest.CheckTCP, manifest.CheckRunning:
	}
	return 0, requestPause, nil
}

func (p Probe) request(ctx context.Context, conn net.Conn) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://app"+p.Path, nil)
	if err != nil {
		return 0, err
	}
	req.Host = p.Host
	req.Header = http.Header{
		"User-Agent": {"torpor-probe"}, "Accept": {"*/*"},
		"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {p.Host}, "X-Forwarded-Proto": {p.Scheme},
	}
	transport := proxy.NewTransport(p.Protocol, func(context.Context) (net.Conn, error) { return conn, nil })
	resp, err := transport.RoundTrip(req)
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

func (p Probe) command(ctx context.Context) error {
	var lastWords string
	exit, err := p.Run(ctx, func(_ time.Time, lines []string) {
		lastWords = fmt.Sprintf(": %.*s", maxQuote, lines[len(lines)-1])
	})
	switch {
	case err != nil:
		return fmt.Errorf("ready.command: %w", err)
	case !exit.OK():
		return fmt.Errorf("ready.command %s%s", exit, lastWords)
	}
	return nil
}
