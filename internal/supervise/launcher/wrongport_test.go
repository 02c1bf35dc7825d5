package launcher

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/supervise/probe"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// onPort9000 is a server that answers on port 9000 and not on its own port. It gets no CPU time.
type onPort9000 struct {
	noServer
	busy bool
}

func (onPort9000) Listeners() ([]netip.AddrPort, error) {
	return []netip.AddrPort{netip.MustParseAddrPort("0.0.0.0:9000")}, nil
}

func (onPort9000) DialPort(context.Context, int) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer func() { _ = server.Close() }()
		if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil {
			_, _ = io.WriteString(server, "HTTP/1.1 204 No Content\r\n\r\n")
		}
	}()
	return client, nil
}

func (onPort9000) Work() (runner.Work, error) { return runner.Work{}, nil }

func (s onPort9000) IsBusy() bool { return s.busy }

func TestServerOnAnotherPortFailsOnlyAFirstRunThatHasFinishedStarting(t *testing.T) {
	for what, c := range map[string]struct{ firstRun, busy, fails bool }{
		"a quiet first run":                 {firstRun: true, fails: true},
		"a first run that waits for a core": {firstRun: true, busy: true},
		"a wake":                            {},
	} {
		t.Run(what, func(t *testing.T) {
			store, err := logs.Open(t.TempDir(), logs.Limits{Instance: 1 << 20, Node: 1 << 20})
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = store.Close() }()
			synctest.Test(t, func(t *testing.T) {
				var warnings []string
				m := manifest.Default()
				s := New(Config{Logs: store, Log: slog.New(slog.DiscardHandler)}).newServer(supervisor.LaunchSpec{
					Resolved: catalog.Resolved{Release: &catalog.Release{Manifest: m}},
					Warn:     func(text string) { warnings = append(warnings, text) },
				})
				s.attach(onPort9000{busy: c.busy})
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()

				err := s.prober.watchWrongPort(ctx, probe.Probe{Ready: m.Ready, FirstRun: c.firstRun, Scheme: "http", Host: "app"})

				if (err != nil) != c.fails {
					t.Errorf("got the error %v, want one: %v", err, c.fails)
				}
				if len(warnings) != 1 || !strings.Contains(warnings[0], "set port = 9000") {
					t.Errorf("got the warnings %q, want one that names the port", warnings)
				}
			})
		})
	}
}
