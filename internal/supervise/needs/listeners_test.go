package needs

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"

	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// inheritance hands out one listener that a predecessor left.
type inheritance struct{ left net.Listener }

func (i *inheritance) Listen(_ string, open func() (net.Listener, error)) (net.Listener, error) {
	if left := i.left; left != nil {
		i.left = nil
		return left, nil
	}
	return open()
}

func (*inheritance) Forget(string, net.Listener) {}

func TestNewLaunchIsNotSentToAnInheritedListenerThatCannotBeGuarded(t *testing.T) {
	require.Root(t)
	own, _ := cgroup.Own() // With none, there is no guard either.
	guard, err := portguard.Open("test", own.Group)
	require.Part(t, err == nil, fmt.Sprintf("BPF programs for cgroups (%v)", err))
	defer func() { _ = guard.Close() }()
	var multipath net.ListenConfig
	multipath.SetMultipathTCP(true)
	left, err := multipath.Listen(t.Context(), "tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	neverReady := func(ctx context.Context) (tcp.Gates, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	server := tcp.New(catalog.Part{}, neverReady, &inheritance{left}, nil, nil, slog.Default())
	defer func() { _ = server.Close() }()
	d := listeners{server: server, guard: guard, open: make(map[route]*listener)}
	target := route{Target: tcp.Target{Instance: "db"}}

	old, _, err := d.use(target, left.Addr().(*net.TCPAddr).Port)
	if err != nil {
		t.Fatal(err)
	}
	if !d.open[target].unguarded {
		t.Skip("this kernel has no Multipath TCP, so every listener can be guarded")
	}
	fresh, _, err := d.use(target, 0)
	if err != nil || fresh.Port == old.Port || d.open[target].unguarded {
		t.Errorf("a new launch got port %d (%v), and the inherited one is %d", fresh.Port, err, old.Port)
	}
}
