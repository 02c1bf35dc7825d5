package week

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

const week = 7 * 24 * time.Hour

func TestFrequentScheduleStaysResidentAllWeek(t *testing.T) {
	simulate(t, "15m", "every = '5m', path = '/sweep'", func(t *testing.T, n *fakenode.Node, a *app) {
		h := newHistory(5*time.Minute, time.Minute)
		time.Sleep(week)
		n.Stop()

		h.verify(t, a.runs)
		if a.starts != 1 || len(a.runs) != 7*24*12 || a.awake < week-time.Minute {
			t.Errorf("%d starts, %d ticks, awake for %s; want one start that lasts, and 2016 ticks", a.starts, len(a.runs), a.awake)
		}
	})
}

func TestRareScheduleSleepsNearlyAllWeek(t *testing.T) {
	simulate(t, "15m", "every = '6h', path = '/sweep'", func(t *testing.T, n *fakenode.Node, a *app) {
		h := newHistory(6*time.Hour, time.Minute)
		time.Sleep(week)
		n.Stop()

		h.verify(t, a.runs)
		if a.starts != 28 || len(a.runs) != 28 || a.awake >= week/100 {
			t.Errorf("%d starts, %d ticks, awake for %s; want 28 of each, and under %s", a.starts, len(a.runs), a.awake, week/100)
		}
		t.Logf("asleep %.2f%% of the time", 100-100*a.awake.Seconds()/week.Seconds())
	})
}

func TestCrashesNeitherLoseNorRenameAnOccurrence(t *testing.T) {
	t.Parallel()
	for seed, c := range []struct {
		name, idle, schedule string
		interval, offset     time.Duration
	}{
		{"sleeper", "15m", "every = '1h', path = '/sweep'", time.Hour, time.Minute},
		{"lingerer", "1m", "cron = '30 */2 * * *', path = '/sweep', stay = '10m'", 2 * time.Hour, 30 * time.Minute},
		{"resident", "2h", "every = '1h', path = '/sweep'", time.Hour, time.Minute},
		{"job", "15m", "every = '1h', command = './sweep'", time.Hour, time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, c.idle, c.schedule, func(t *testing.T, n *fakenode.Node, a *app) {
				h := newHistory(c.interval, c.offset)
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				for end := time.Now().Add(week); time.Now().Before(end); {
					h.outages = append(h.outages, crashAtRandom(n, a, random))
				}
				time.Sleep(2 * c.interval)
				n.Stop()

				h.verify(t, a.runs)
				n.AssertNothingRuns()
				t.Logf("%d crashes, %d runs, %d starts", len(h.outages), len(a.runs), a.starts)
			})
		})
	}
}

// crashAtRandom lets the node run, crashes it, and starts the next.
func crashAtRandom(n *fakenode.Node, a *app, random *rand.Rand) (o outage) {
	upTo := func(limits ...time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(limits[random.IntN(len(limits))])))
	}
	time.Sleep(upTo(time.Second, 6*time.Hour, 6*time.Hour))
	select {
	case <-a.moments[random.IntN(int(moments))]:
	case <-time.After(upTo(3 * time.Hour)):
	}
	o.from = time.Now()
	n.Crash(upTo(bootTime, stopTime, workTime, 2*workTime))
	time.Sleep(upTo(time.Second, time.Minute, 5*time.Hour))
	n.Start()
	o.until = time.Now()
	return o
}

// outage is a time in which no node could write.
type outage struct{ from, until time.Time }

// history knows when a schedule was due, without asking the code under test.
type history struct {
	first    time.Time
	interval time.Duration
	outages  []outage
}

func newHistory(interval, offset time.Duration) *history {
	return &history{first: time.Now().Truncate(time.Hour).Add(offset), interval: interval}
}

// verify holds the runs to the schedule, up to now.
func (h *history) verify(t *testing.T, runs []*run) {
	t.Helper()
	for i, r := range runs {
		if r.occurrence.Sub(h.first)%h.interval != 0 || r.began.Before(r.occurrence) {
			t.Errorf("%s: that time was not due", r)
		}
		if i > 0 {
			first := slices.IndexFunc(runs, func(f *run) bool { return f.occurrence.Equal(runs[i-1].occurrence) })
			h.verifyOrder(t, runs[first], runs[i-1], r)
		}
	}
	for due := h.first; time.Since(due) > 2*workTime; due = due.Add(h.interval) {
		missed := h.interrupted(due, due)
		if !slices.ContainsFunc(runs, func(r *run) bool {
			return r.finished && (r.occurrence.Equal(due) || missed && r.occurrence.Before(due) && !r.began.Before(due))
		}) {
			t.Errorf("the occurrence of %s was lost (the node was off: %t)", stamp(due), missed)
		}
	}
}

// verifyOrder checks r against the run before it, whose occurrence was first sent in first.
func (h *history) verifyOrder(t *testing.T, first, before, r *run) {
	t.Helper()
	switch {
	case r.occurrence.Equal(before.occurrence):
		if !h.interrupted(before.began, r.began) {
			t.Errorf("%s: it was repeated with no crash", r)
		}
	case !before.finished:
		t.Errorf("%s was cut short, and came again as %s", before, r)
	case r.occurrence.Before(first.began.Add(-time.Second)): // A wake takes a moment.
		t.Errorf("%s: %s had already stood for it", r, first)
	}
}

// interrupted reports whether a node was off, or still catching up, between two times.
func (h *history) interrupted(from, until time.Time) bool {
	return slices.ContainsFunc(h.outages, func(o outage) bool {
		return !o.from.After(until) && !o.until.Add(time.Second).Before(from)
	})
}

func (r *run) String() string {
	return fmt.Sprintf("the run for %s, begun %s", stamp(r.occurrence), stamp(r.began))
}

func stamp(t time.Time) string { return t.UTC().Format(time.StampMilli) }
