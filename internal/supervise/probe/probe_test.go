package probe

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// These replies stand for a server that does something other than answer.
const (
	refuses = "refuses"
	hangs   = "hangs"
)

// script is a server that gives each connection the next reply, and repeats the last.
type script struct {
	replies []string
	dials   int
}

func (s *script) dial(context.Context) (net.Conn, error) {
	reply := s.replies[min(s.dials, len(s.replies)-1)]
	s.dials++
	if reply == refuses {
		return nil, runner.ErrNotListening
	}
	client, server := net.Pipe()
	go func() {
		defer func() { _ = server.Close() }()
		if reply == hangs {
			_, _ = io.Copy(io.Discard, server)
		} else if _, err := server.Read(make([]byte, 4096)); err == nil {
			_, _ = io.WriteString(server, reply)
		}
	}()
	return client, nil
}

func status(code string) string { return "HTTP/1.1 " + code + " Text\r\nContent-Length: 0\r\n\r\n" }

func TestAwaitReturnsOnceEnoughChecksInARowHavePassed(t *testing.T) {
	const postgresStarting = "E\x00\x00\x00\x10SFATAL\x00C57P03\x00\x00"
	const postgresRefusesUser = "E\x00\x00\x00\x10SFATAL\x00C28000\x00\x00"
	ok, broken := status("200"), status("500")
	for what, c := range map[string]struct {
		check    manifest.Check
		firstRun bool
		replies  []string
		dials    int    // the checks that it takes to pass
		failure  string // if it never passes, a part of the error
	}{
		"a wake needs one pass":              {check: manifest.CheckHTTP, replies: []string{refuses, broken, ok}, dials: 3},
		"a first run needs three in a row":   {check: manifest.CheckHTTP, firstRun: true, replies: []string{ok, ok, broken, ok}, dials: 6},
		"a request that is lost is repeated": {check: manifest.CheckHTTP, replies: []string{hangs, ok}, dials: 2},
		"http accepts 404":                   {check: manifest.CheckHTTP, replies: []string{status("404")}, dials: 1},
		"http-strict does not":               {check: manifest.CheckHTTPStrict, replies: []string{status("404")}, failure: "GET / answered 404"},
		"a server that never listens":        {check: manifest.CheckHTTP, replies: []string{refuses}, failure: "nothing is listening"},
		"a server that never answers":        {check: manifest.CheckHTTP, replies: []string{hangs}, failure: "got no answer in 2s"},
		"PostgreSQL may refuse the user":     {check: manifest.CheckPostgres, replies: []string{postgresStarting, postgresRefusesUser}, dials: 2},
		"another server is not PostgreSQL":   {check: manifest.CheckPostgres, replies: []string{ok}, failure: `set ready.check = "tcp"`},
		"Redis may ask for a password":       {check: manifest.CheckRedis, replies: []string{"-LOADING data\r\n", "-NOAUTH\r\n"}, dials: 2},
	} {
		t.Run(what, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &script{replies: c.replies}
				p := Probe{Ready: manifest.Ready{Check: c.check, Path: "/"}, FirstRun: c.firstRun, Scheme: "http", Host: "app", Dial: server.dial}
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
				defer cancel()

				_, err := p.Await(ctx)

				if c.failure == "" && (err != nil || server.dials != c.dials) {
					t.Errorf("got %v after %d checks, want success after %d", err, server.dials, c.dials)
				}
				if c.failure != "" && (err == nil || !strings.Contains(err.Error(), c.failure)) {
					t.Errorf("got %v, want an error with %q", err, c.failure)
				}
			})
		})
	}
}
