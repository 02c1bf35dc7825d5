package edge

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	acceptPause = 20 * time.Millisecond
	// closeBatch is how many quiet connections are closed when file descriptors run out. One
	// is too few, since a request also needs descriptors to reach its app.
	closeBatch = 32

	fullResponse = "HTTP/1.1 503 Service Unavailable\r\nTorpor-Reason: overloaded\r\nRetry-After: 5\r\n" +
		"Cache-Control: no-store\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n" +
		"Content-Length: 31\r\n\r\nToo many connections are open.\n"
)

// accept calls serve for each connection that there is room for, until l is closed.
func (s *Server) accept(l net.Listener, kind listenerKind, serve func(*connection)) error {
	if !s.track(l) {
		_ = l.Close() // The caller may have closed it already.
		return nil
	}
	defer s.accepting.Done()
	var reserve spare
	reserve.take()
	defer reserve.free()
	for {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case errors.Is(err, syscall.EINVAL), errors.Is(err, syscall.EBADF):
			return err // l is not a listening socket.
		case err != nil:
			s.recoverFrom(err, &reserve)
			continue
		}
		if c := newConnection(conn, kind, s.table); reserve.take() && s.table.admit(c) {
			serve(c)
		} else {
			c.explainFull()
			_ = c.Close()
			reserve.take()
		}
	}
}

// track registers a listener for Shutdown to close. It reports false if Shutdown has begun.
func (s *Server) track(l net.Listener) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining.Load() {
		return false
	}
	s.listeners = append(s.listeners, l)
	s.accepting.Add(1)
	return true
}

// recoverFrom handles a failed accept: it frees file descriptors if they have run out, and otherwise pauses.
func (s *Server) recoverFrom(err error, reserve *spare) {
	s.acceptWarning.Do(func() { s.cfg.Log.Warn("connections cannot be accepted", "error", err) })
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		closed := 0
		for closed < closeBatch && s.table.closeQuietest() {
			closed++
		}
		if closed > 0 || reserve.free() {
			return
		}
	}
	time.Sleep(acceptPause)
}

// explainFull sends a 503 on a connection that has had no response and is about
// to be closed for lack of room. It does not block.
func (c *connection) explainFull() {
	if c.kind == secure {
		return
	}
	c.ask(func(fd int) bool {
		_, _ = syscall.Write(fd, []byte(fullResponse))
		_ = syscall.Shutdown(fd, syscall.SHUT_WR)
		// A request left unread would turn the close into a reset.
		_, err := syscall.Read(fd, make([]byte, 4<<10))
		return err == nil
	})
}

// spare is a reserved file descriptor. When descriptors run out, closing it lets the edge
// accept and refuse a visitor, who would otherwise hang in the backlog.
type spare struct{ file *os.File }

// take reserves the descriptor. It reports false only if descriptors have run out.
func (s *spare) take() bool {
	var err error
	if s.file == nil {
		s.file, err = os.Open(os.DevNull)
	}
	return !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE)
}

// free closes the descriptor, and reports whether one was reserved.
func (s *spare) free() bool {
	file := s.file
	s.file = nil
	return file != nil && file.Close() == nil
}

// serveConn has net/http serve a connection on a new goroutine.
func (s *Server) serveConn(conn net.Conn) {
	l := &singleListener{conn: conn, addr: conn.LocalAddr()}
	_ = s.http.Serve(l)
	if l.conn != nil { // Serve always returns an error, so this is the way to tell whether it took the connection.
		_ = connectionOf(conn).Close() // The server was closed first.
	}
}

// singleListener yields one connection. net/http takes connections only from a listener.
type singleListener struct {
	conn net.Conn // nil once taken
	addr net.Addr
}

func (l *singleListener) Accept() (conn net.Conn, err error) {
	conn, l.conn = l.conn, nil
	if conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *singleListener) Addr() net.Addr { return l.addr }
func (*singleListener) Close() error     { return nil }
