package edge

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/torpor-host/torpor/internal/ingress/certs"
	"github.com/torpor-host/torpor/internal/ingress/certs/certstest"
)

// openTLS returns a function that connects, and leaves the handshake to the first write.
func (s *site) openTLS() (dial func() *tls.Conn) {
	dir := s.t.TempDir()
	pair := certs.Pair{Cert: filepath.Join(dir, "cert"), Key: filepath.Join(dir, "key")}
	roots, err := certstest.Write(pair.Cert, pair.Key, "app.test")
	if err != nil {
		s.t.Fatal(err)
	}
	store, err := certs.Open(certs.Config{Files: []certs.Pair{pair}})
	if err != nil {
		s.t.Fatal(err)
	}
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		s.t.Fatal(err)
	}
	s.serve(func() error { return s.server.ServeTLS(l, store) })
	return func() *tls.Conn {
		return tls.Client(s.dial("tcp", l.Addr().String()), &tls.Config{ServerName: "app.test", RootCAs: roots})
	}
}

func TestHangUpIsToldFromAHalfCloseOverTLS(t *testing.T) {
	s := newSite(t, "")
	dial := s.openTLS()
	for _, body := range []string{"", strings.Repeat("x", 20_000)} {
		conn := dial()
		ask(conn, "POST /", "", body)
		s.await(1, 0)
		_ = conn.Close()
		s.await(0, 0)
	}
	conn := dial()
	ask(conn, "GET /", "", "")
	_ = conn.CloseWrite()
	r := bufio.NewReader(conn)
	_, _ = r.Peek(1) // By now the edge has noticed.
	s.open(tellOrigin)
	if got, _ := io.ReadAll(r); !strings.HasPrefix(string(got), "HTTP/1.1 200 OK\r\n") || !strings.Contains(string(got), "Proto:[https]") {
		t.Errorf("got %q", got)
	}
}

func TestShutdownServesAConnectionThatHasYetToShakeHands(t *testing.T) {
	s := newSite(t, "")
	s.open(echo)
	conn := s.openTLS()()
	s.awaitPeers("quiet", 1, (*connection).isQuiet)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	s.server.stopAccepting()
	var shutdown sync.WaitGroup
	shutdown.Go(func() { s.server.Shutdown(ctx) })
	ask(conn, "POST /", "", "late")
	s.expect(conn, 200, "", "POST late")
	shutdown.Wait()
	if ctx.Err() != nil {
		t.Error("the shutdown did not end with its last request")
	}
}
