package edge

import (
	"bytes"
	"io"
	"net/http"

	"github.com/torpor-host/torpor/internal/ingress/proxy"
)

const (
	// A line costs some hundred bytes of memory, however short it is.
	bulkyLines   = 64
	maxLines     = 1000
	tooManyLines = "HTTP/1.1 431 Request Header Fields Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

	lengthField   = "content-length:"
	encodingField = "transfer-encoding:"
)

// head watches the head of an HTTP/1 request go by, for what net/http does not tell.
// One thing is its number of lines. The other is whether it has both of the fields
// that say where its body ends: net/http picks one and hides the other, but a proxy
// in front may have picked differently, and so passed on a hidden request.
type head struct {
	start [len(encodingField)]byte // of the line being read
	n     int                      // how much of start is filled

	// later is set after a connection's first request. net/http may have read
	// some of this head along with the one before, and that part is not scanned.
	later bool

	lines                  int // that are not blank
	ended                  bool
	hasLength, hasEncoding bool

	spelling proxy.Spelling
}

func (h *head) scan(data []byte) {
	h.spelling.Scan(data)
	for whole := true; whole && !h.ended; {
		var line []byte
		line, data, whole = bytes.Cut(data, []byte("\n"))
		h.n += copy(h.start[h.n:], line)
		if whole {
			h.endLine(h.start[:h.n])
			h.n = 0
		}
	}
}

func (h *head) endLine(start []byte) {
	if len(start) == 0 || string(start) == "\r" {
		h.ended = h.lines > 0
		return
	}
	h.lines++
	h.hasLength = h.hasLength || isField(start, lengthField)
	h.hasEncoding = h.hasEncoding || isField(start, encodingField)
}

func isField(line []byte, field string) bool {
	return len(line) >= len(field) && line[len(field)-1] == ':' && bytes.EqualFold(line[:len(field)], []byte(field))
}

// isAmbiguous reports whether the head, which is r's, can be read in two ways.
func (h *head) isAmbiguous(r *http.Request) bool {
	return h.hasEncoding && (h.hasLength || !r.ProtoAtLeast(1, 1))
}

// mayBeAmbiguous reports whether what was not scanned could make the head, which is r's,
// ambiguous. Nothing that follows r on its connection can then be trusted to be a request.
func (h *head) mayBeAmbiguous(r *http.Request) bool {
	return h.later && (len(r.TransferEncoding) > 0 || !h.ended && !r.ProtoAtLeast(1, 1))
}

// countLines returns how many lines HTTP/1 would need for a header.
func countLines(header http.Header) (lines int) {
	for _, values := range header {
		lines += len(values)
	}
	return lines
}

// watchHead scans what was read while the peer is quiet, and reports whether to read on.
func (v *visitor) watchHead(data []byte) bool {
	v.head.scan(data)
	switch {
	case v.head.lines > maxLines:
		_, _ = io.WriteString(v.Conn, tooManyLines) // Either way this is the end.
		return false
	case v.head.lines > bulkyLines:
		v.peer.crowd.noteBulky(v.peer)
	}
	return true
}
