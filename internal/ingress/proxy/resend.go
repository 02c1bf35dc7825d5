package proxy

import (
	"errors"
	"io"
	"strings"
)

const (
	// maxResent is how much of a body is kept in case an HTTP/2 app turns the request away.
	maxResent = 64 << 10
	// maxSends is how many times such a request is offered.
	maxSends = 3
)

// errClosedFirst means that an HTTP/2 connection had ended before any of a request was written to it.
var errClosedFirst = errors.New("the app had closed the connection")

// turnedAway reports whether an app is known to have done nothing with a request: it was retiring the
// connection, refused the stream, or hung up first. The transport reports these cases only in error text. With
// [http.Request.GetBody] it would resend by itself, but also after a protocol error, when the app may have
// acted.
func turnedAway(err error) bool {
	if err == nil || errors.Is(err, errClosedFirst) {
		return err != nil
	}
	_, cause, _ := strings.Cut(err.Error(), "cannot retry err")
	return strings.Contains(cause, "graceful shutdown GOAWAY") || strings.Contains(cause, "REFUSED_STREAM") ||
		// The connection was retired, or closed, before the head was written.
		strings.HasPrefix(err.Error(), "net/http: cannot rewind body") || err.Error() == "http2: client conn could not be established"
}

// recorder keeps what is read of a body, unless that is more than maxResent.
type recorder struct {
	source     io.Reader
	kept       []byte
	overflowed bool
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.overflowed = r.overflowed || len(r.kept)+n > maxResent
	if r.overflowed {
		r.kept = nil
	} else {
		r.kept = append(r.kept, p[:n]...)
	}
	return n, err
}
