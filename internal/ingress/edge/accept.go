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
	// evictBatch is how many quiet connections go when descriptors run out:
	// a request needs some for its app too.
	evictBatch = 32

	fullResponse = "HTTP/1.1 503 Service Unavailable\r\nTorpor-Reason: overloaded\r\nRetry-After: 5\r\n" +
		"Cache-Control: no-store\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n" +
		"Content-Length: 31\r\n\r\nToo many connections are open.\n"
)

// accept passes each connection that there is room for to serve, until l is closed.
func (s *Server) accept(l net.Listener, d door, serve func(*peer)) error {
	if !s.track(l) {
		_ = l.Close() // Its owner may have done so.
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
			return err // It is no listening socket.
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

// track notes a listener for Shutdown to close, unless that has begun.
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

// recoverFrom gives the next accept a chance.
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

// explainFull tells a peer that has been sent nothing why it is about to be closed. It does not wait.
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

// spare is a descriptor held back, so that when there is no other a visitor can
// still be accepted and refused, and is not left in the backlog.
type spare struct{ file *os.File }

// take reports whether the descriptor is held, or there was no shortage to blame.
func (s *spare) take() bool {
	var err error
	if s.file == nil {
		s.file, err = os.Open(os.DevNull)
	}
	return !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE)
}

// release reports whether there was a descriptor to give up.
func (s *spare) release() bool {
	file := s.file
	s.file = nil
	return file != nil && file.Close() == nil
}

// hand has net/http serve a connection, on a goroutine of its own.
func (s *Server) hand(conn net.Conn) {
	l := &single{conn: conn, addr: conn.LocalAddr()}
	_ = s.http.Serve(l)
	if l.conn != nil { // It always ends with an error.
		_ = peerOf(conn).Close() // The server was closed first.
	}
}

// single is a listener with one connection, which is net/http's only way to take one.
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
