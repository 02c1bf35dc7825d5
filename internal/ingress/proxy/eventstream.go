package proxy

import (
	"net/http"
	"sync"
	"time"
)

// heartbeatPause is how often the visitor of a kept stream gets a heartbeat from the edge.
// Proxies and routers commonly drop a connection that has been silent for 30 s or more.
const heartbeatPause = 20 * time.Second

// eventStream writes a kept event stream to the visitor. Between the app's lines it adds
// comments, which browsers ignore. The app's own comments are heartbeats too, and are no use of the stream.
type eventStream struct {
	x      *Exchange
	isText bool // the body is not compressed, and has no fixed length

	mu        sync.Mutex // guards the rest, and the response's writer
	heartbeat *time.Timer
	last      byte // the last byte written; a line feed at first
	inComment bool // the current line is a comment
	hasEnded  bool
}

func (x *Exchange) keepEventStream(resp *http.Response) *eventStream {
	s := &eventStream{x: x, isText: resp.ContentLength < 0 && resp.Header.Get("Content-Encoding") == "", last: '\n'}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heartbeat = time.AfterFunc(heartbeatPause, s.beat)
	return s
}

func (s *eventStream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scan(p) || !s.isText {
		s.x.Touch()
	}
	return (*counted)(s.x).Write(p)
}

// scan follows the stream's lines, and reports whether p has anything but comments and empty lines.
func (s *eventStream) scan(p []byte) (hasFields bool) {
	isLineEnd := func(b byte) bool { return b == '\n' || b == '\r' }
	for _, b := range p {
		if isLineEnd(s.last) {
			s.inComment = b == ':'
		}
		hasFields = hasFields || !s.inComment && !isLineEnd(b)
		s.last = b
	}
	return hasFields
}

func (s *eventStream) beat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasEnded || !s.isText {
		return
	}
	// After a carriage return, the app's line feed would become an empty line, which ends an event.
	if s.last == '\n' {
		// If the visitor has gone, the request's context ends the exchange.
		_, _ = s.x.w.Write([]byte(":\n"))
		_ = http.NewResponseController(s.x.w).Flush()
	}
	s.heartbeat.Reset(heartbeatPause)
}

// end stops the heartbeats. It may be called on nil.
func (s *eventStream) end() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasEnded = true
	s.heartbeat.Stop()
}
