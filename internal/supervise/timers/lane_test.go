package timers_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestInstanceWithManyTimersDelaysNoOther(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.add(2)
		other, _ := n.catalog.Resolve("app/t" + name.Instance(name.ID(2).String()))
		for i := range 40 {
			check.OK(t, n.setOnce("t"+strconv.Itoa(i), time.Hour))
		}
		check.OK(t, n.SetOnce(t.Context(), other, "late", epoch.Add(time.Hour+time.Second), "/"))
		n.answerWith(journal.Done, time.Minute)
		n.runUntil(time.Hour + time.Second)
		if got := n.take(); len(got) != 33 || got[32].Name != "late" {
			t.Fatalf("%d ticks have gone, want 32 and then the other instance's", len(got))
		}
		n.runUntil(2 * time.Hour)
		if got := n.take(); len(got) != 8 {
			t.Errorf("%d more have gone, want 8", len(got))
		}
	})
}

func TestTimerChangedDuringTheWakeIsNotSentAsItWas(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		n.wakeTakes.Store(int64(2 * time.Minute))
		check.OK(t, n.setOnce("deleted", time.Hour))
		check.OK(t, n.setOnce("moved", time.Hour))
		n.runUntil(time.Hour + time.Minute)
		check.OK(t, n.DeleteOnce(t.Context(), n.instance(), "deleted"))
		check.OK(t, n.setOnce("moved", 2*time.Hour))
		n.runUntil(day)
		n.expect("2:00 #1 at 2:02")
	})
}

func TestRetryDoesNotStandForOccurrencesSinceItsFirstTry(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.answerWith(journal.Failed, 0)
		n.runUntil(time.Hour)
		n.answerWith(journal.Done, 0)
		n.restartAfter(150 * time.Minute)
		n.runUntil(4 * time.Hour)
		n.expect("1:00 #1 at 1:00", "1:00 #2 at 3:30", "2:00 #1 at 3:30", "4:00 #1 at 4:00")
	})
}
