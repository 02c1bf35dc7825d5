package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// report is what one benchmark found.
type report struct {
	baseline string // what torpor is compared with
	measures []measure
	method   string // how the figures came about
}

func (r report) write(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "  \ttorpor\t%s\tcompared\ttarget\t\n", r.baseline)
	for _, m := range r.measures {
		fmt.Fprintf(&text, "  %s\t%s\t%s\t%s\t%s\t%s\n", m.name,
			m.unit.format(m.figure)+m.figureRange, m.unit.format(m.baseline)+m.baselineRange,
			m.comparison, m.target, m.verdict())
	}
	for line := range strings.SplitSeq(r.method, "\n") {
		fmt.Fprintf(&text, "  %s\n", line)
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}
