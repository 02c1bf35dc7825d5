package tcp

import (
	"context"
	"net"
	"syscall"
)

// listenPlain listens without Multipath TCP, whose sockets do not support socket filters.
func listenPlain(ctx context.Context, network, address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	return config.Listen(ctx, network, address)
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() net.Addr { return l.inner.Addr() }

// SyscallConn returns the listening socket, for a filter to be attached to it.
func (l *Listener) SyscallConn() (syscall.RawConn, error) { return l.inner.SyscallConn() }
