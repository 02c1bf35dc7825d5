package membership

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"net"
	"time"
)

// maxMessage bounds a message, unless it carries part of the catalog.
const maxMessage = 64 << 10

// wire carries JSON messages, one a line.
type wire struct {
	conn    net.Conn
	lines   *bufio.Scanner
	timeout time.Duration // for each message
}

func newWire(conn net.Conn, limit int) *wire {
	w := &wire{conn: conn, lines: bufio.NewScanner(conn), timeout: exchangeTimeout}
	w.lines.Buffer(nil, limit)
	return w
}

func send[T any](w *wire, message T) error {
	if err := w.conn.SetWriteDeadline(time.Now().Add(w.timeout)); err != nil {
		return err
	}
	return json.NewEncoder(w.conn).Encode(message)
}

func receive[T any](w *wire) (message T, err error) {
	if err := w.conn.SetReadDeadline(time.Now().Add(w.timeout)); err != nil {
		return message, err
	}
	if !w.lines.Scan() {
		return message, cmp.Or(w.lines.Err(), io.ErrUnexpectedEOF)
	}
	err = json.Unmarshal(w.lines.Bytes(), &message)
	return message, err
}
