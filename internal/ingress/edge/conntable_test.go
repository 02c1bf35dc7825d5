package edge

import (
	"errors"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/core/gate"
)

func TestFullEdgeClosesTheLongestQuietAndNeverABusyConnection(t *testing.T) {
	s := newSite(t, "", func(cfg *Config) { cfg.MaxConnections = 3 })
	busy := s.send("POST /", "", "first")
	s.await(1, 0)
	older := s.send("GET "+healthPath, "", "")
	s.expect(older, 200, "health", "")
	s.awaitPeers("quiet", 1, (*connection).isQuiet)
	newer := s.dial("tcp", s.addr)

	second := s.send("POST /", "", "second")
	if _, err := older.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("the longest quiet got %v, want its end", err)
	}
	ask(newer, "POST /", "", "third")
	s.await(3, 0)
	s.expect(s.dial("tcp", s.addr), 503, "overloaded", "Too many connections are open.\n")

	s.open(echo)
	s.expect(busy, 200, "", "first")
	s.expect(second, 200, "", "second")
	s.expect(newer, 200, "", "third")
}

func TestAppThatHangsLeavesRoomForOthersAndTheHealthCheck(t *testing.T) {
	const limit, share = 40, 30
	s := newSite(t, "", func(cfg *Config) { cfg.MaxConnections, cfg.Shares = limit, gate.NewShares(limit) })
	s.open(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
		echo(w, r)
	})
	var hung []net.Conn
	for range share {
		hung = append(hung, s.send("GET /hang", "", ""))
	}
	s.await(0, share)
	for range 2 * limit {
		s.expect(s.send("GET /hang", "", ""), 503, "overloaded", "This app has too many")
	}
	s.expect(s.send("GET /", "Host: other.app.test\n", ""), 200, "", "GET")
	s.expect(s.send("GET "+healthPath, "", ""), 200, "health", "ok")

	for _, conn := range hung {
		_ = conn.Close()
	}
	s.await(0, 0)
	s.expect(s.send("GET /", "", ""), 200, "", "GET")
}
