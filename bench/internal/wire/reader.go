package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"
)

const maxBody = 64 << 10

// Reader reads requests or responses whose bodies, if any, have a Content-Length.
type Reader struct {
	in          *bufio.Reader
	first, body []byte
	waited      time.Duration
	last        bool
}

// NewReader returns a reader of the messages on a connection.
func NewReader(conn io.Reader) *Reader { return &Reader{in: bufio.NewReader(conn)} }

// Await returns once the next message's first byte has come.
func (r *Reader) Await() error {
	_, err := r.in.Peek(1)
	return err
}

// Next returns a message's first line and body, which hold until the next call.
func (r *Reader) Next() (first, body []byte, err error) {
	line, err := r.line()
	if err != nil {
		return nil, nil, err
	}
	r.first = append(r.first[:0], line...)
	r.waited = 0
	r.last = false
	length, err := r.headers()
	if err != nil {
		return nil, nil, fmt.Errorf("after %q: %w", r.first, err)
	}
	r.body = slices.Grow(r.body[:0], length)[:length]
	_, err = io.ReadFull(r.in, r.body)
	return r.first, r.body, err
}

// Waited returns how long torpor says that the last response's request was held.
func (r *Reader) Waited() time.Duration { return r.waited }

// Last reports whether the message said that no other follows on its connection.
func (r *Reader) Last() bool { return r.last }

// headers reads to the end of the headers, and returns the body's length.
func (r *Reader) headers() (length int, err error) {
	for {
		line, err := r.line()
		if err != nil || len(line) == 0 {
			return length, err
		}
		switch key, value, _ := bytes.Cut(line, []byte(":")); {
		case bytes.EqualFold(key, []byte("Content-Length")):
			if length, err = strconv.Atoi(string(bytes.TrimSpace(value))); err != nil || length < 0 || length > maxBody {
				return 0, fmt.Errorf("%q is not a length up to %d", value, maxBody)
			}
		case bytes.EqualFold(key, []byte("Server-Timing")):
			if r.waited, err = time.ParseDuration(string(bytes.TrimPrefix(value, []byte(" wake;dur="))) + "ms"); err != nil {
				return 0, err
			}
		case bytes.EqualFold(key, []byte("Connection")):
			r.last = bytes.EqualFold(bytes.TrimSpace(value), []byte("close"))
		case bytes.EqualFold(key, []byte("Transfer-Encoding")):
			return 0, errors.New("the body is chunked")
		}
	}
}

func (r *Reader) line() ([]byte, error) {
	line, err := r.in.ReadSlice('\n')
	return bytes.TrimSuffix(line, []byte("\r\n")), err
}
