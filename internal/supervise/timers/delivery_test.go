package timers_test

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const hourly = "cron = '@hourly'"

func TestFailingTickGetsFiveAttemptsUnderOneTime(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.answerWith(journal.Failed, 0)
		n.runUntil(time.Hour + 4*time.Minute)
		n.restartAfter(0) // The count is durable.
		n.runUntil(2 * time.Hour)
		n.expect("1:00 #1 at 1:00", "1:00 #2 at 1:01", "1:00 #3 at 1:03", "1:00 #4 at 1:07", "1:00 #5 at 1:15", "2:00 #1 at 2:00")
	})
}

func TestRefusedTickIsRecordedAndNotRetried(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.deploy(hourly)
		n.answerWith(journal.Refused, 0)
		n.runUntil(2 * time.Hour)
		n.expect("1:00 #1 at 1:00", "2:00 #1 at 2:00")
		if runs, err := n.journal.Runs(t.Context(), id); err != nil || len(runs) != 2 || runs[0].Outcome != journal.Refused {
			t.Errorf("runs: got %+v, %v; want two refusals", runs, err)
		}
	})
}

func TestUnreachedTickSpendsNoAttempt(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.answerWith(journal.Unreached, 0)
		n.runUntil(time.Hour + 150*time.Second)
		n.expect("1:00 #1 at 1:00", "1:00 #1 at 1:00:30", "1:00 #1 at 1:01", "1:00 #1 at 1:01:30", "1:00 #1 at 1:02", "1:00 #1 at 1:02:30")
		n.answerWith(journal.Failed, 0)
		n.runUntil(time.Hour + 4*time.Minute)
		n.expect("1:00 #1 at 1:03", "1:00 #2 at 1:04")
	})
}

func TestScheduleNeverOverlapsItself(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.deploy("cron = '*/5 * * * *'")
		n.answerWith(journal.Done, 17*time.Minute)
		n.runUntil(6 * time.Minute)
		if _, err := n.RunNow(n.instance(), "sweep", n); fault.KindOf(err) != fault.Conflict {
			t.Errorf("running it by hand meanwhile: got %v, want a conflict", err)
		}
		n.answerWith(journal.Done, 0)
		n.runUntil(25 * time.Minute)
		n.expect("0:05 #1 at 0:05", "0:10 #1 at 0:22", "0:25 #1 at 0:25")
	})
}

func TestWakesAreBoundedAndDoNotHoldUpTheAwake(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.add(2, 3, 4, 5, 6, 7, 8, 9, 10)
		n.deploy(hourly)
		n.mu.Lock()
		n.awake = 10
		n.mu.Unlock()
		n.answerWith(journal.Done, time.Second)

		seen := make(map[name.ID]bool)
		for second, want := range []int{wakes + 1, wakes, wakes, 0} {
			n.runUntil(time.Hour + time.Duration(second)*time.Second)
			begun := n.take()
			for _, d := range begun {
				seen[d.ID] = true
			}
			if len(begun) != want || !seen[10] {
				t.Errorf("second %d: %d ticks began, want %d; the awake one has had its own: %t", second, len(begun), want, seen[10])
			}
		}
		if len(seen) != 10 {
			t.Errorf("%d of 10 instances had a tick", len(seen))
		}
	})
}

func TestSlowTicksDoNotHoldUpOtherWakes(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.add(2, 3, 4, 5, 6)
		n.deploy(hourly)
		n.answerWith(journal.Done, 10*time.Minute)
		n.runUntil(time.Hour + time.Minute)
		if got := len(n.take()); got != 6 {
			t.Errorf("%d of 6 ticks began within a minute", got)
		}
	})
}
