package tcp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// hung is a node whose instances admit nobody. It tells of each connection that begins to wait.
type hung struct{ waiting chan struct{} }

func (hung) Listen(_ string, open func() (net.Listener, error)) (net.Listener, error) { return open() }
func (hung) Forget(string, net.Listener)                                              {}

func (hung) Shown(name.Instance) (catalog.Resolved, bool) {
	m := new(manifest.Manifest)
	m.Wake.MaxWait = manifest.Duration(time.Hour)
	return catalog.Resolved{Release: &catalog.Release{Manifest: m}}, true
}

func (h hung) Admit(ctx context.Context, _ name.Instance, _ gate.Want) (*gate.Pass[*proxy.Upstream], error) {
	h.waiting <- struct{}{}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestConnectionPastItsInstancesShareIsClosed(t *testing.T) {
	const limit, share = 8, 6
	node, shares := hung{waiting: make(chan struct{}, limit)}, gate.NewShares(limit)
	s := New(catalog.Part{}, func(context.Context) (Gates, error) { return node, nil }, node, shares, nil, slog.New(slog.DiscardHandler))
	defer func() { _ = s.Close() }()
	l, err := s.Listen(netip.MustParseAddrPort("127.0.0.1:0"), Target{Instance: "db"})
	if err != nil {
		t.Fatal(err)
	}
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		return conn
	}
	for range share {
		dial()
		<-node.waiting
	}
	if _, err := dial().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("one more got %v, want its end", err)
	}
	if !shares.Take("other") {
		t.Error("another instance gets no place")
	}
}
