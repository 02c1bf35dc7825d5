package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"syscall"

	"github.com/torpor-host/torpor/internal/sys/socket"
)

// listenTCP listens on the address that a setting gives. The node closes the listener.
func (n *Node) listenTCP(ctx context.Context, setting, address string) (*net.TCPListener, error) {
	l, err := n.sockets.Listen(tcpKey(setting, address), func() (net.Listener, error) {
		if passed := n.cfg.passedListener(setting); passed != nil {
			return passed, nil
		}
		return bind(ctx, setting, address)
	})
	if n.keep(l, err) != nil {
		return nil, err
	}
	return l.(*net.TCPListener), nil
}

func tcpKey(setting, address string) string { return setting + " " + address }

func bind(ctx context.Context, setting, address string) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("listen on %s: the address is already in use: stop the program that uses it, or choose another with --%s", address, setting)
	}
	return l, err
}

// listenUnix listens on a socket of the node's own. The node closes the listener.
func (n *Node) listenUnix(path string, mode fs.FileMode) (net.Listener, error) {
	l, err := n.sockets.Listen("unix "+path, func() (net.Listener, error) { return socket.ListenUnix(path, mode) })
	return l, n.keep(l, err)
}
