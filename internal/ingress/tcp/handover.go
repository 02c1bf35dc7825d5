package tcp

import (
	"net"
)

// Sockets opens listeners that can outlast the node's process.
type Sockets interface {
	// Listen returns the listener that the previous node process left under key, or else calls open.
	Listen(key string, open func() (net.Listener, error)) (net.Listener, error)
	// Forget says that a listener has been closed for good.
	Forget(key string, l net.Listener)
}

// Waiter is a connection that is waiting for its instance. Nothing has been read from it.
type Waiter struct {
	Conn   *net.TCPConn
	Target Target
}

// HandOver makes the server call pass for each connection that the supervisor refuses because it
// has handed over to a new process. The connection is closed once pass returns.
func (s *Server) HandOver(pass func(Waiter)) { s.pass.Store(&pass) }

// Take serves a connection that the previous node process accepted.
func (s *Server) Take(w Waiter) { s.work.Go(func() { s.serve(w.Conn, w.Target) }) }

// Wait returns once every listener has been closed, and every connection has ended.
func (s *Server) Wait() { s.work.Wait() }
