package edge

import (
	"bytes"
	"io"
	"net/http"

	"github.com/torpor-host/torpor/internal/ingress/proxy"
)

const (
	// A header line costs some hundred bytes of memory, however short it is.
	largeHeaderLines = 64
	maxLines         = 1000
	tooManyLines     = "HTTP/1.1 431 Request Header Fields Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

	lengthField   = "content-length:"
	encodingField = "transfer-encoding:"
)

// headScanner watches the raw head of an HTTP/1 request, for two things that net/http hides. One is the number
// of lines. The other is whether the head has both Content-Length and Transfer-Encoding: net/http picks one,
// but a proxy in front may have picked the other, which allows request smuggling.
type headScanner struct {
	start [len(encodingField)]byte // the start of the line being read
	n     int                      // how much of start is filled

	// later is set after a connection's first request. net/http may have read part of this
	// head along with the previous request, and that part is not scanned.
	later bool

	lines                  int // not counting blank lines
	ended                  bool
	hasLength, hasEncoding bool

	spelling proxy.Spelling
}

func (h *headScanner) scan(data []byte) {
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

func (h *headScanner) endLine(start []byte) {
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

// isAmbiguous reports whether the scanned head of r allows two readings of where the body ends.
func (h *headScanner) isAmbiguous(r *http.Request) bool {
	return h.hasEncoding && (h.hasLength || !r.ProtoAtLeast(1, 1))
}

// mayBeAmbiguous reports whether an unscanned part could make the head of r ambiguous. If so,
// nothing that follows r on its connection can be trusted to be a request.
func (h *headScanner) mayBeAmbiguous(r *http.Request) bool {
	return h.later && (len(r.TransferEncoding) > 0 || !h.ended && !r.ProtoAtLeast(1, 1))
}

// countLines returns how many lines HTTP/1 would need for a header.
func countLines(header http.Header) (lines int) {
	for _, values := range header {
		lines += len(values)
	}
	return lines
}

// watchHead scans bytes that were read while the connection was quiet, and reports whether to read on.
func (h *http1Conn) watchHead(data []byte) bool {
	h.head.scan(data)
	switch {
	case h.head.lines > maxLines:
		_, _ = io.WriteString(h.Conn, tooManyLines) // The connection is closed whether or not this succeeds.
		return false
	case h.head.lines > largeHeaderLines:
		h.connection.table.noteLargeHeader(h.connection)
	}
	return true
}
