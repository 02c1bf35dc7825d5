package tcp

import (
	"context"
	"net"
	"syscall"
)

// listenPlain leaves out Multipath TCP, whose sockets take no filter.
func listenPlain(ctx context.Context, network, address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	return config.Listen(ctx, network, address)
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() net.Addr { return l.inner.Addr() }

// SyscallConn returns the listening socket, for a filter to be attached to it.
func (l *Listener) SyscallConn() (syscall.RawConn, error) { return l.inner.SyscallConn() }
