// Package logs carries apps' output from their processes to the people who read it. A launch writes to a
// [Spool], usually through a pipe. The node drains the spool into the [Store], which keeps a bounded log for
// each instance. The spool is a file, so output survives a restart of the node. Read spool.go and store.go
// first.
package logs

import (
	"bytes"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/torpor-host/torpor/internal/core/name"
)

const (
	// maxText is the length in bytes past which a line is split.
	maxText = 16 << 10
	// batchSize is how much of a file is read at once. It holds any whole line.
	batchSize = 64 << 10

	// timeLayout has a fixed width, so that the columns of a file line up.
	timeLayout = "2006-01-02T15:04:05.000000000Z"
	// none stands in a file for a zero launch or release.
	none = "-"
)

// Source says who wrote a line.
type Source string

const (
	// App marks what an app printed.
	App Source = "app"
	// Node marks what torpor has to say about an instance.
	Node Source = "torpor"
)

func (s Source) valid() bool { return s == App || s == Node }

// Line is one line of an instance's log. Launch and Release may be zero.
type Line struct {
	At      time.Time    `json:"at"`
	Launch  name.ID      `json:"launch"`
	Release name.Release `json:"release"`
	Source  Source       `json:"source"`
	Text    string       `json:"line"`
}

// appendRecords appends the form that a line has in a file: one record for
// each line of its text, such as
//
//	2026-03-01T09:30:00.000000000Z 5f0c2a9be1d04477 v7 app listening on :8080
func appendRecords(records []byte, l Line) []byte {
	launch, release := none, none
	if l.Launch != 0 {
		launch = l.Launch.String()
	}
	if l.Release != 0 {
		release = l.Release.String()
	}
	at := l.At.UTC().Format(timeLayout)
	for rest := l.Text; ; {
		var text string
		text, rest, _ = cutLine(rest)
		records = fmt.Appendf(records, "%s %s %s %s %s\n", at, launch, release, l.Source, text)
		if rest == "" {
			return records
		}
	}
}

// parseRecord reads one record, newline included. It reports false for one
// that is unfinished or damaged.
func parseRecord(record []byte) (Line, bool) {
	record, finished := bytes.CutSuffix(record, []byte("\n"))
	fields := strings.SplitN(string(record), " ", 5)
	if !finished || len(fields) < 5 || len(fields[4]) > maxText {
		return Line{}, false
	}
	l := Line{Source: Source(fields[3]), Text: fields[4]}
	var err error
	l.At, err = time.Parse(time.RFC3339, fields[0])
	if err == nil && fields[1] != none {
		l.Launch, err = name.ParseID(fields[1])
	}
	if err == nil && fields[2] != none {
		l.Release, err = name.ParseRelease(fields[2])
	}
	return l, err == nil && l.Source.valid()
}

// cutLine cuts the first line off s, and drops its "\n" or "\r\n". A line longer than maxText is split between
// runes, and continues in rest. finished is false if more text after s could still extend the line.
func cutLine(s string) (line, rest string, finished bool) {
	window := s[:min(len(s), maxText+len("\r\n"))]
	line, _, finished = strings.Cut(window, "\n")
	if finished {
		rest = s[len(line)+1:]
	}
	line = strings.TrimSuffix(line, "\r")
	if len(line) <= maxText {
		return line, rest, finished
	}
	for end := maxText; end > maxText-utf8.UTFMax; end-- {
		if utf8.RuneStart(s[end]) {
			return s[:end], s[end:], true
		}
	}
	return s[:maxText], s[maxText:], true // The text is not UTF-8, so it can be split anywhere.
}
