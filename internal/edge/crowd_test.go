package edge

import (
	"errors"
	"io"
	"testing"
)

func TestFullEdgeClosesTheLongestQuietAndNeverABusyConnection(t *testing.T) {
	s := newSite(t, "", func(cfg *Config) { cfg.MaxConnections = 3 })
	busy := s.send("POST /", "", "first")
	s.await(1, 0)
	older := s.send("GET "+healthPath, "", "")
	s.expect(older, 200, "health", "")
	s.awaitPeers("quiet", 1, (*peer).isQuiet)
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
