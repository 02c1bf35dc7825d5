package proxy

import (
	"bytes"
	"net/http"
	"strings"
)

// Header names past these limits are passed on in net/http's canonical form.
const (
	maxSpelledName  = 64
	maxSpelledNames = 64
)

// Spelling remembers how an HTTP/1 head spelled its fields' names. net/http turns
// "SOAPAction" into "Soapaction", and some peers recognise only the first.
// The zero value is ready for a head.
type Spelling struct {
	names []string // only the names that are not canonical

	line   [maxSpelledName + 1]byte // the start of the line that is being read
	filled int
	begun  bool // the request line or status line has gone by
	ended  bool
}

// Scan takes the next bytes of a head. It ignores whatever follows the head.
func (s *Spelling) Scan(data []byte) {
	for !s.ended {
		line, rest, whole := bytes.Cut(data, []byte("\n"))
		s.filled += copy(s.line[s.filled:], line)
		if !whole {
			return
		}
		s.endLine(s.line[:s.filled])
		s.filled, data = 0, rest
	}
}

func (s *Spelling) endLine(line []byte) {
	switch {
	case len(line) == 0 || string(line) == "\r":
		s.ended = s.begun
	case !s.begun:
		s.begun = true
	default:
		name, _, isField := bytes.Cut(line, []byte(":"))
		if isField && !isCanonical(name) && len(s.names) < maxSpelledNames {
			s.names = append(s.names, string(name))
		}
	}
}

// isCanonical reports whether each word of a name has a capital first letter and no other capitals.
func isCanonical(name []byte) bool {
	startsWord := true
	for _, c := range name {
		if startsWord && 'a' <= c && c <= 'z' || !startsWord && 'A' <= c && c <= 'Z' {
			return false
		}
		startsWord = c == '-'
	}
	return true
}

// of returns how the head spelled a canonical name.
func (s *Spelling) of(key string) string {
	for _, name := range s.names {
		// With equal lengths, no letter from outside ASCII can match.
		if len(name) == len(key) && strings.EqualFold(name, key) {
			return name
		}
	}
	return key
}

// restore gives the keys of a response's header their original spelling. It leaves alone the keys
// that net/http's server looks up, since the server would otherwise add its own.
func (s *Spelling) restore(h http.Header) {
	if len(s.names) == 0 {
		return
	}
	for key, values := range h {
		switch key {
		case "Connection", "Content-Encoding", "Content-Length", "Content-Type", "Date", "Trailer":
			continue
		}
		if name := s.of(key); name != key {
			delete(h, key)
			h[name] = values
		}
	}
}

// customary stands in for a head that came over HTTP/2, where every name is in
// lower case. It has the well-known names whose usual spelling is not the canonical one.
var customary = &Spelling{names: []string{
	"Content-ID", "Content-MD5", "DNT", "ETag", "Last-Event-ID", "MIME-Version", "SOAPAction", "WWW-Authenticate",
	"X-API-Key", "X-CSRF-Token", "X-CSRFToken", "X-UA-Compatible", "X-XSRF-TOKEN", "X-XSS-Protection",
}}
