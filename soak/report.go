package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/pager"
)

// maxFaults is how many are told in full.
const maxFaults = 20

// expected returns the events without which a run has not tried what it is for. A run turns on no swap of its own.
func expected() []lifecycle.Kind {
	kinds := []lifecycle.Kind{lifecycle.Woke, lifecycle.Slept, lifecycle.Napped, lifecycle.Thawed, lifecycle.Ticked, lifecycle.Swapped}
	if pager.Check() == nil {
		kinds = append(kinds, lifecycle.Hibernated, lifecycle.PagedIn)
	}
	return kinds
}

// report is what a run found.
type report struct {
	length     time.Duration
	ledger     *ledger
	audit      audit
	done       map[disturbance]int
	events     map[lifecycle.Kind]int
	start, end usage
}

func (r report) write(w io.Writer) error {
	text := fmt.Appendf(nil, "\nRequests\tsent\tlost: %s\t%s\t%s\t%s\n", killedApp, killedNode, endedStream, unexplained)
	for _, k := range kinds {
		lost := make(map[cause]int)
		for _, request := range r.ledger.lost {
			if request.kind == k {
				lost[r.ledger.explain(request)]++
			}
		}
		text = fmt.Appendf(text, "  %s\t%d\t%d\t%d\t%d\t%d\n", k, r.ledger.sent[k], lost[killedApp], lost[killedNode], lost[endedStream], lost[unexplained])
	}
	text = fmt.Appendf(text, "  the slowest took\t%s\n", r.ledger.slowest.Round(time.Millisecond))
	text = fmt.Appendf(text, "\nIn %s\ttimes\n", r.length.Round(time.Second))
	for _, how := range slices.Sorted(maps.Keys(r.done)) {
		text = fmt.Appendf(text, "  %s\t%d\n", how, r.done[how])
	}
	for _, event := range expected() {
		text = fmt.Appendf(text, "  %s\t%d\n", event, r.events[event])
	}
	text = fmt.Appendf(text, "  timer fired\t%d\n  timer awaiting a retry\t%d\n\nAt rest\tstart\tend\tlimit\n", r.audit.ticked, r.audit.pending)
	for _, g := range r.end.since(r.start, r.length) {
		text = fmt.Appendf(text, "  %s\t%.0f\t%.0f\t%.0f\n", g.name, g.start, g.end, g.limit)
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	_, err := table.Write(text)
	return errors.Join(err, table.Flush())
}

// verdict returns what makes the run a failure, if anything does.
func (r report) verdict() error {
	faults := slices.Concat(r.end.leaksSince(r.start, r.length), r.audit.faults)
	for _, event := range expected() {
		if r.events[event] == 0 {
			faults = append(faults, fmt.Errorf("there was no %s", event))
		}
	}
	for _, request := range r.ledger.lost {
		if r.ledger.explain(request) == unexplained {
			faults = append(faults, fmt.Errorf("lost, %s: %s", r.ledger.sinceKill(request), request))
		}
	}
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], fmt.Errorf("and %d more", len(faults)-maxFaults))
	}
	return errors.Join(faults...)
}
