package timers_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestOnceTimerFiresOnceAsLastSet(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		check.OK(t, n.setOnce("moved", time.Hour))
		check.OK(t, n.setOnce("moved", 2*time.Hour))
		check.OK(t, n.setOnce("deleted", time.Hour))
		check.OK(t, n.DeleteOnce(t.Context(), n.instance(), "deleted"))
		n.restartAfter(0)
		n.runUntil(3 * time.Hour)
		n.restartAfter(0)
		n.expect("2:00 #1 at 2:00")
	})
}

func TestOnceTimerSetAgainFromItsOwnTickIsKept(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.answerBy(func(tick timers.Tick) journal.Outcome {
			if err := n.setOnce(tick.Name, tick.At.Sub(epoch)+time.Hour); err != nil {
				t.Error(err)
			}
			return journal.Done
		})
		check.OK(t, n.setOnce("again", time.Hour))
		n.runUntil(2 * time.Hour)
		n.restartAfter(0)
		n.runUntil(3 * time.Hour)
		n.expect("1:00 #1 at 1:00", "2:00 #1 at 2:00", "3:00 #1 at 3:00")
	})
}

func TestRefusedOnceTimerChangesNothing(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.deploy(hourly)
		var setters sync.WaitGroup // Together, they share commits.
		for i := range 1000 {
			setters.Go(func() {
				if err := n.setOnce(fmt.Sprint("t", i), 400*day); err != nil {
					t.Error(err)
				}
			})
		}
		setters.Wait()
		before, soon := n.List(id), epoch.Add(time.Minute)
		for _, c := range []struct {
			name, path string
			at         time.Time
			want       fault.Kind
		}{
			{"one-more", "/", soon, fault.TooMany},
			{"sweep", "/", soon, fault.Conflict},
			{"", "/", soon, fault.Invalid},
			{"Not a name", "/", soon, fault.Invalid},
			{"t0", "relative", soon, fault.Invalid},
			{"t0", "//example.invalid/", soon, fault.Invalid},
			{"t0", "http://example.invalid/", soon, fault.Invalid},
			{"t0", "/a\r\nb", soon, fault.Invalid},
			{"t0", "/", epoch.Add(400*day + time.Second), fault.Invalid},
			{"t0", "/", time.Time{}, fault.Invalid},
		} {
			if err := n.SetOnce(t.Context(), n.instance(), c.name, c.at, c.path); fault.KindOf(err) != c.want {
				t.Errorf("%+v: got %v", c, err)
			}
		}
		if !slices.Equal(n.List(id), before) {
			t.Error("the timers changed")
		}
		n.restartAfter(0)
		if !slices.Equal(n.List(id), before) {
			t.Error("the stored timers changed")
		}
		check.OK(t, n.setOnce("t0", time.Minute)) // Replacing one takes no more room.
	})
}

func TestIntervalsHaveStableOffsetsThatSpreadInstances(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		random, ids := rand.New(rand.NewPCG(1, 2)), make([]name.ID, 19)
		for i := range ids {
			ids[i] = name.ID(random.Uint64())
		}
		n.add(ids...)
		n.deploy("every = '1h'")
		n.runUntil(time.Hour)
		first, minutes := make(map[name.ID]time.Time), make(map[int]bool)
		for _, d := range n.take() {
			first[d.ID], minutes[d.At.Minute()] = d.At, true
		}
		if len(first) != 20 || len(minutes) < 10 {
			t.Fatalf("%d of 20 instances had a tick, in %d different minutes", len(first), len(minutes))
		}

		n.deploy("")
		n.restartAfter(17 * time.Minute)
		n.deploy("every = '60m'")
		n.runUntil(2*time.Hour + 17*time.Minute)
		for _, d := range n.take() {
			if d.At.Sub(first[d.ID])%time.Hour != 0 {
				t.Errorf("%s moved from %s to %s", d.Instance, clock(first[d.ID]), clock(d.At))
			}
			delete(first, d.ID)
		}
		if len(first) > 0 {
			t.Errorf("%d instances had no second tick", len(first))
		}
	})
}

func TestAlarmStaysDueUntilItsDeadline(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		wake, deadline := epoch.Add(time.Hour), epoch.Add(70*time.Minute)
		n.SetAlarm(n.instance().Instance, lifecycle.Alarm{Wake: wake, Deadline: deadline})
		n.runUntil(65 * time.Minute)
		n.expect("1:10 #1 at 1:00")
		for range 2 {
			if due := n.Earliest(id).Due; !due.Equal(wake) {
				t.Errorf("before the deadline it is due at %s, want %s", due, wake)
			}
			n.restartAfter(0)
		}
		n.runUntil(70 * time.Minute)
		if due := n.Earliest(id).Due; !due.IsZero() {
			t.Errorf("after the deadline it is still due at %s", due)
		}
	})
}

func TestChangedScheduleGoesByItsNewTimes(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.runUntil(90 * time.Minute)
		n.deploy("cron = '15 * * * *'")
		n.restartAfter(0)
		n.runUntil(3 * time.Hour)
		n.expect("1:00 #1 at 1:00", "2:15 #1 at 2:15")
	})
}

func TestDeployKeepsThePendingRetryOfAnUnchangedSchedule(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.answerWith(journal.Failed, 0)
		n.runUntil(time.Hour)
		n.answerWith(journal.Done, 0)
		n.deploy(hourly)
		n.runUntil(90 * time.Minute)
		n.expect("1:00 #1 at 1:00", "1:00 #2 at 1:01")
	})
}

func TestScheduleRemovedInMidTickIsNotRetried(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.deploy(hourly)
		n.answerWith(journal.Failed, 2*time.Minute)
		n.runUntil(61 * time.Minute)
		n.deploy("")
		n.runUntil(3 * time.Hour)
		n.expect("1:00 #1 at 1:00")
		expectNoTimers(t, n)
	})
}

func TestRemovedInstanceLosesItsTimers(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.deploy(hourly)
		check.OK(t, n.setOnce("remind", time.Hour))
		n.update(func(tx *catalog.Tx) { tx.DeleteInstance(app.Default()) })
		n.runUntil(2 * time.Hour)
		n.expect()
		expectNoTimers(t, n)
	})
}

func expectNoTimers(t *testing.T, n *node) {
	t.Helper()
	if armed := n.List(id); len(armed) > 0 {
		t.Errorf("still armed: %+v", armed)
	}
	check.OK(t, n.journal.Timers(t.Context(), func(_ name.ID, stored journal.Timer) { t.Errorf("still stored: %+v", stored) }))
}
