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
	evictBatch = 32

	fullResponse = "HTTP/1.1 503 Service Unavailable\r\nTorpor-Reason: overloaded\r\nRetry-After: 5\r\n" +
		"Cache-Control: no-store\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n" +
		"Content-Length: 31\r\n\r\nToo many connections are open.\n"
)

// accept calls serve for each connection that there is room for, until l is closed.
func (s *Server) accept(l net.Listener, d door, serve func(*peer)) error {
	if !s.track(l) {
		_ = l.Close() // The caller may have closed it already.
		return nil
	}
	defer s.accepting.Done()
	var reserve spare
	reserve.take()
	defer reserve.release()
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
		if p := newPeer(conn, d, s.crowd); reserve.take() && s.crowd.admit(p) {
			serve(p)
		} else {
			p.explainFull()
			_ = p.Close()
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
		evicted := 0
		for evicted < evictBatch && s.crowd.evict() {
			evicted++
		}
		if evicted > 0 || reserve.release() {
			return
		}
	}
	time.Sleep(acceptPause)
}

// explainFull sends a 503 on a connection that has had no response and is about
// to be closed for lack of room. It does not block.
func (p *peer) explainFull() {
	if p.door == secure {
		return
	}
	p.ask(func(fd int) bool {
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
func (s *spare) release() bool {
	file := s.file
	s.file = nil
	return file != nil && file.Close() == nil
}

// serveConn has net/http serve a connection on a new goroutine.
func (s *Server) hand(conn net.Conn) {
	l := &single{conn: conn, addr: conn.LocalAddr()}
	_ = s.http.Serve(l)
	if l.conn != nil { // Serve always returns an error, so this is the way to tell whether it took the connection.
		_ = peerOf(conn).Close() // The server was closed first.
	}
}

// singleListener yields one connection. net/http takes connections only from a listener.
type single struct {
	conn net.Conn // nil once taken
	addr net.Addr
}

func (l *single) Accept() (conn net.Conn, err error) {
	conn, l.conn = l.conn, nil
	if conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *single) Addr() net.Addr { return l.addr }
func (*single) Close() error     { return nil }
