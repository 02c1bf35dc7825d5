package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// audit is how the apps' own records compare with the ledger.
type audit struct {
	ticked, pending int // acknowledged timers
	faults          []error
}

func (a *audit) fail(format string, subject app, number int) {
	a.faults = append(a.faults, fmt.Errorf("%s: "+format, subject.name, number))
}

func (s *soak) audit(ctx context.Context) (a audit, _ error) {
	for _, subject := range apps {
		// In this order, a timer that fires meanwhile is in one or both.
		timers, err := s.api.Timers(ctx, subject.name.Default())
		if err != nil {
			return a, err
		}
		status, err := s.api.Status(ctx, subject.name.Default())
		if err != nil || status.DataDir == nil {
			return a, fmt.Errorf("find the data of %s: %w", subject.name, err)
		}
		record, err := os.ReadFile(filepath.Join(*status.DataDir, "record"))
		if err != nil {
			return a, err
		}
		pending := make(map[string]bool)
		for _, timer := range timers.Timers {
			pending[timer.Name] = time.Since(timer.NextAt) < waitTimeout
		}
		a.compare(s.ledger, subject, string(record), pending)
	}
	return a, nil
}

// compare checks one app's record. A POST comes at most once, and a tick at least once.
func (a *audit) compare(l *ledger, subject app, record string, pending map[string]bool) {
	deliveries := a.read(subject, record)
	for number, p := range l.promises {
		switch times := deliveries[number]; {
		case p.app != subject.name:
		case p.kind == post && times == 0:
			a.fail("POST %d was acknowledged, and is missing", subject, number)
		case p.kind == post && times > 1:
			a.fail("POST %d was doubled", subject, number)
		case p.kind == post:
		case times > 0:
			a.ticked++
		case pending[strconv.Itoa(number)]:
			a.pending++
		default:
			a.fail("timer %d was acknowledged, has not fired, and is missing or long overdue", subject, number)
		}
	}
	for _, r := range l.lost {
		if r.kind == post && deliveries[r.number] > 1 {
			a.fail("POST %d failed, and was doubled", subject, r.number)
		}
	}
}

// read counts the deliveries of each number in the test app's record.
func (a *audit) read(subject app, record string) map[int]int {
	deliveries := make(map[int]int)
	for line := range strings.Lines(record) {
		var (
			pid, number    int
			release, event string
		)
		_, _ = fmt.Sscan(line, &pid, &release, &event, &number) // Only a delivery has a number.
		switch {
		case event == "delivery":
			deliveries[number]++
		case subject.holds && (event == "overlap" || event == "mixed"):
			a.fail("process %d started beside another, in spite of the hold", subject, pid)
		}
	}
	return deliveries
}

func (s *site) countEvents(ctx context.Context) (map[lifecycle.Kind]int, error) {
	counts := make(map[lifecycle.Kind]int)
	return counts, s.api.Events(ctx, journal.Query{Last: -1}, func(e journal.Event) error {
		counts[e.Kind]++
		return nil
	})
}
