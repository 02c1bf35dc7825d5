package stream

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
)

const (
	maxDatabases = 100
	maxMessage   = 1 << 20
)

// request asks an agent for all that has been committed to some databases. It closes any others.
type request struct {
	Paths [][]byte // bytes, as they need not be UTF-8
}

// reply is followed by the content of each change.
type reply struct {
	Changes []change
	Trouble string // why some commit may be missing
}

// change describes a segment: the pages of a database that differ from an earlier state.
type change struct {
	Database int // its place in the request
	Depth    int // how many of the segments that made the last state it goes on top of
	Level    int
	Size     int64
}

func send(w io.Writer, message any) error { return json.NewEncoder(w).Encode(message) }

func receive(r *bufio.Reader, message any) error {
	var line []byte
	for more := true; more; {
		piece, isPrefix, err := r.ReadLine()
		if err != nil {
			return err
		} else if line, more = append(line, piece...), isPrefix; len(line) > maxMessage {
			return fmt.Errorf("a message has more than %d bytes", maxMessage)
		}
	}
	return json.Unmarshal(line, message)
}
