package etcdtest

import (
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

// New returns a server that has not started, and is stopped when the test ends.
// It marks the test as slow, and skips it if there is no etcd.
func New(t testing.TB) *Server {
	t.Helper()
	require.Slow(t)
	require.Part(t, Installed(), "etcd")
	s := &Server{Dir: t.TempDir()}
	t.Cleanup(s.Stop)
	return s
}

// Start is New, and starts the server.
func Start(t testing.TB) *Server {
	t.Helper()
	s := New(t)
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	return s
}

// StartProxy returns a proxy that is closed when the test ends.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := NewProxy(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}
