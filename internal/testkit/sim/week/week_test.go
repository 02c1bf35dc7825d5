package week

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const week = 7 * 24 * time.Hour

func TestFrequentScheduleStaysResidentAllWeek(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		n, h := startNode(t), newHistory(5*time.Minute, time.Minute)
		n.deploy("15m", "every = '5m'\npath = '/sweep'")
		time.Sleep(week)
		n.stop()

		h.verify(t, n.machine.runs)
		if m := n.machine; m.starts != 1 || len(m.runs) != 7*24*12 || m.awake < week-time.Minute {
			t.Errorf("%d starts, %d ticks, awake for %s; want one start that lasts, and 2016 ticks", m.starts, len(m.runs), m.awake)
		}
	})
}

func TestRareScheduleSleepsNearlyAllWeek(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		n, h := startNode(t), newHistory(6*time.Hour, time.Minute)
		n.deploy("15m", "every = '6h'\npath = '/sweep'")
		time.Sleep(week)
		n.stop()

		h.verify(t, n.machine.runs)
		if m := n.machine; m.starts != 28 || len(m.runs) != 28 || m.awake >= week/100 {
			t.Errorf("%d starts, %d ticks, awake for %s; want 28 of each, and under %s", m.starts, len(m.runs), m.awake, week/100)
		}
		t.Logf("asleep %.2f%% of the time", 100-100*n.machine.awake.Seconds()/week.Seconds())
	})
}

func TestCrashesNeitherLoseNorRenameAnOccurrence(t *testing.T) {
	t.Parallel()
	for seed, c := range []struct {
		name, idle, schedule string
		interval, offset     time.Duration
	}{
		{"sleeper", "15m", "every = '1h'\npath = '/sweep'", time.Hour, time.Minute},
		{"lingerer", "1m", "cron = '30 */2 * * *'\npath = '/sweep'\nstay = '10m'", 2 * time.Hour, 30 * time.Minute},
		{"resident", "2h", "every = '1h'\npath = '/sweep'", time.Hour, time.Minute},
		{"job", "15m", "every = '1h'\ncommand = './sweep'", time.Hour, time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				n, h := startNode(t), newHistory(c.interval, c.offset)
				n.deploy(c.idle, c.schedule)
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				for end := time.Now().Add(week); time.Now().Before(end); {
					h.outages = append(h.outages, crashAtRandom(n, random))
				}
				time.Sleep(2 * c.interval)
				n.stop()

				h.verify(t, n.machine.runs)
				if len(n.machine.launches) > 0 {
					t.Errorf("%d launches were left behind", len(n.machine.launches))
				}
				t.Logf("%d crashes, %d runs, %d starts", len(h.outages), len(n.machine.runs), n.machine.starts)
			})
		})
	}
}

// crashAtRandom lets the node run, crashes it, and starts the next.
func crashAtRandom(n *node, random *rand.Rand) (o outage) {
	upTo := func(limits ...time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(limits[random.IntN(len(limits))])))
	}
	time.Sleep(upTo(time.Second, 6*time.Hour, 6*time.Hour))
	select {
	case <-n.machine.moments[random.IntN(int(moments))]:
	case <-time.After(upTo(3 * time.Hour)):
	}
	o.from = time.Now()
	n.crash(upTo(bootTime, stopTime, workTime, 2*workTime))
	time.Sleep(upTo(time.Second, time.Minute, 5*time.Hour))
	n.start()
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
	return &history{first: time.Now().Add(offset), interval: interval}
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
