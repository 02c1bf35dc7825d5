package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// board shows each instance's progress. On a terminal it redraws its lines in
// place. Elsewhere it prints a line for each change.
type board struct {
	out           *printer
	width, height int // of the terminal; zero if the output is not a terminal
	drawn         int // how many lines the next redraw must erase

	hasBar bool // the board shows how many of all instances are through
	tenths int  // how far the last bar that was printed as a plain line had come

	rows   map[name.Instance]row
	warned string
}

type row struct {
	doing  string
	queued bool
	since  time.Time
}

func newBoard(out *printer) *board {
	b := &board{out: out, rows: make(map[name.Instance]row)}
	b.measure()
	return b
}

func (b *board) measure() {
	if f, ok := b.out.w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		b.width, b.height, _ = term.GetSize(int(f.Fd())) // This fails unless f is a terminal.
	}
}

func (b *board) show(p types.Progress) {
	b.erase()
	if p.Warning != b.warned {
		b.warned = p.Warning
		b.out.linef("warning: %s", p.Warning)
	}
	before, live := b.rows, b.width > 0
	b.rows = make(map[name.Instance]row)
	var lines []string
	for _, e := range p.Examples {
		r := before[e.Instance]
		if r.doing != e.Doing {
			r = row{doing: e.Doing, queued: e.Queued, since: time.Now()}
			if !live && !b.hasBar {
				b.out.linef("%s: %s", e.Instance, e.Doing)
			}
		}
		b.rows[e.Instance] = r
		delete(before, e.Instance)
		lines = append(lines, describeRow(e.Instance, r))
	}
	for _, n := range slices.Sorted(maps.Keys(before)) {
		switch {
		case slices.ContainsFunc(p.Failed, func(f types.Failed) bool { return f.Instance == n }):
			b.out.linef("%s: failed", n)
		case before[n].queued: // An instance that was only queued may have been halted, or may have dropped off the list.
		case !b.hasBar:
			b.out.linef("%s: done", n)
		}
	}
	if live {
		b.draw(lines, p.Pending)
	}
	if b.hasBar {
		b.drawBar(p.Done+len(p.Failed), p.Instances, len(p.Failed), p.Pending == 0)
	}
}

// barWidth is how many characters a progress bar has between its brackets.
const barWidth = 30

// drawBar shows how many instances are through. Unless the output is a terminal, it prints a line for each tenth, and the last.
func (b *board) drawBar(through, total, failed int, isLast bool) {
	total = max(total, 1)
	through = min(through, total)
	filled := through * barWidth / total
	line := fmt.Sprintf("[%s%s] %d of %d", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), through, total)
	if failed > 0 {
		line += fmt.Sprintf(", %d failed", failed)
	}
	if b.width > 0 {
		b.out.linef("%.*s", b.width-1, line)
		b.drawn++
	} else if tenths := through * 10 / total; tenths > b.tenths || isLast {
		b.tenths = tenths
		b.out.linef("%s", line)
	}
}

func describeRow(n name.Instance, r row) string {
	if took := time.Since(r.since).Truncate(time.Second); took > 0 {
		return fmt.Sprintf("%s: %s (%s)", n, r.doing, human.Duration(took))
	}
	return fmt.Sprintf("%s: %s", n, r.doing)
}

// draw prints only as many lines as fit, cut to the terminal's width. A line
// that wraps or scrolls away could not be erased.
func (b *board) draw(lines []string, total int) {
	lines = lines[:min(len(lines), max(b.height-3, 1))]
	if total > len(lines) {
		lines = append(lines, fmt.Sprintf("and %d more", total-len(lines)))
	}
	for _, line := range lines {
		b.out.linef("%.*s", b.width-1, strings.ReplaceAll(line, "\n", " "))
	}
	b.drawn = len(lines)
}

func (b *board) erase() {
	if b.drawn > 0 {
		_, _ = io.WriteString(b.out, fmt.Sprintf("\x1b[%dA\x1b[J", b.drawn)) // The printer remembers the error.
		b.drawn = 0
	}
}
