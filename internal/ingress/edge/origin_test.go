package edge

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

func trusting(networks ...string) func(*Config) {
	return func(cfg *Config) {
		for _, network := range networks {
			cfg.TrustedProxies = append(cfg.TrustedProxies, netip.MustParsePrefix(network))
		}
	}
}

// tellOrigin answers with the request's headers, which should all be about its origin.
func tellOrigin(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, strings.ReplaceAll(fmt.Sprint(r.Header), "X-Forwarded-", ""))
}

const forged = "Host: app.test\nX-Forwarded-For: 6.6.6.6, 203.0.113.9\nX-Forwarded-Host: www.test\nX-Forwarded-Proto: https\n" +
	"X-Forwarded-User: ann\nX_Forwarded_For: 6.6.6.6\nForwarded: for=6.6.6.6\nX-Real-IP: 6.6.6.6\nX_Real_IP: 6.6.6.6\nClient-IP: 6.6.6.6\n"

func TestOnlyATrustedProxyIsBelieved(t *testing.T) {
	for network, want := range map[string]string{
		"10.0.0.0/8":  "map[For:[127.0.0.1] Host:[app.test] Proto:[http]]",
		"127.0.0.0/8": "map[For:[203.0.113.9] Host:[www.test] Proto:[https] User:[ann]]",
	} {
		s := newSite(t, "", trusting(network))
		s.open(tellOrigin)
		s.expect(s.send("GET /", forged, ""), 200, "", want)
	}
}

func TestClientIsTheRightmostUntrustedEntry(t *testing.T) {
	trusted := manifest.Networks{netip.MustParsePrefix("10.0.0.0/8")}
	for lines, want := range map[string]string{
		"":                               "10.0.0.1",
		"6.6.6.6, 203.0.113.9, 10.0.0.2": "203.0.113.9",
		"6.6.6.6\n203.0.113.9\n10.0.0.2": "203.0.113.9",
		"10.0.0.3,10.0.0.2":              "10.0.0.3",
		"nonsense, 203.0.113.9:4711,,":   "203.0.113.9",
		"[2001:db8::1]:4711":             "2001:db8::1",
		"[2001:db8::1]":                  "2001:db8::1",
		"::ffff:203.0.113.9":             "203.0.113.9",
		"203.0.113.9, unknown":           "invalid IP",
	} {
		if got := clientBehind(netip.MustParseAddr("10.0.0.1"), strings.Split(lines, "\n"), trusted); got.String() != want {
			t.Errorf("%q: got %v, want %s", lines, got, want)
		}
	}
}

// openRelay returns the path of a relay socket.
func (s *site) openRelay() string {
	path := filepath.Join(s.t.TempDir(), "relay")
	l, err := socket.ListenUnix(path, 0o600)
	if err != nil {
		s.t.Fatal(err)
	}
	s.serve(func() error { return s.server.ServeRelay(l) })
	return path
}

func TestRelayedRequestKeepsItsOriginAndIsNotCheckedAgain(t *testing.T) {
	s := newSite(t, "access.allow = ['192.0.2.1']", func(cfg *Config) { cfg.MaxConnections, cfg.Redirect = 0, true })
	path := s.openRelay()
	leaver := s.dial("unix", path)
	ask(leaver, "POST /", "", "hello")
	s.await(1, 0)
	_ = leaver.Close()
	s.await(0, 0)

	s.open(tellOrigin)
	conn := s.dial("unix", path)
	ask(conn, "GET /", "X-Forwarded-For: 203.0.113.9\nX-Forwarded-Host: www.test\nX-Forwarded-Proto: https\n", "")
	s.expect(conn, 200, "", "map[For:[203.0.113.9] Host:[www.test] Proto:[https]]")
}

func TestTrustedProxyDecidesWhatIsSecure(t *testing.T) {
	s := newSite(t, "", trusting("127.0.0.1/32"), func(cfg *Config) {
		cfg.Redirect, cfg.Site = true, route.Site{HTTPS: true, Port: 443, APIHost: "api.test"}
		cfg.API = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) })
	})
	s.open(echo)
	const secure, insecure = "X-Forwarded-Proto: https\n", "X-Forwarded-Proto: https, http\n"
	s.expect(s.send("GET /", secure, ""), 200, "", "GET")
	for target, want := range map[string]string{"//other.test/?a": "//other.test/?a", "http://app.test/a": "/a", "*": "/"} {
		if got := s.expect(s.send("OPTIONS "+target, insecure, ""), 308, "https", "").Get("Location"); got != "https://app.test"+want {
			t.Errorf("%s is sent to %s", target, got)
		}
	}
	s.expect(s.send("GET /v1", "Host: api.test\nX-Forwarded-For: 203.0.113.9\n"+secure, ""), 200, "", "203.0.113.9:")
	s.expect(s.send("GET /v1", "Host: api.test\n"+insecure, ""), 403, "https", "")
}
