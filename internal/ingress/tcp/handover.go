package tcp

import (
	"net"
)

// Sockets opens listeners that can outlast the node's process.
type Sockets interface {
	// Listen returns the listener of that key that a predecessor left, or else the one that open does.
	Listen(key string, open func() (net.Listener, error)) (net.Listener, error)
	// Forget says that a listener has been closed for good.
	Forget(key string, l net.Listener)
}

// Waiter is a connection of which nothing has been read.
type Waiter struct {
	Conn   *net.TCPConn
	Target Target
}

// HandOver has pass take each connection that a supervisor refuses because it has
// handed over. The connection is closed once pass returns.
func (s *Server) HandOver(pass func(Waiter)) { s.pass.Store(&pass) }

// Take serves a connection that a predecessor accepted. Call it after [Server.Begin].
func (s *Server) Take(w Waiter) { s.work.Go(func() { s.serve(w.Conn, w.Target) }) }

// Wait returns once every listener has been closed, and every connection has ended.
func (s *Server) Wait() { s.work.Wait() }
