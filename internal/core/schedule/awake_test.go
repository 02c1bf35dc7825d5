package schedule_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/schedule"
)

func TestSpecsHoldAwakeWhenNoGapExceedsIdle(t *testing.T) {
	type specs = []*schedule.Spec
	const quarter, day = 15 * time.Minute, 24 * time.Hour
	for _, tt := range []struct {
		idle  time.Duration
		specs specs
		want  bool
	}{
		{quarter, nil, false},
		{quarter, specs{every(t, 5*time.Minute)}, true},
		{quarter, specs{every(t, quarter)}, true},
		{quarter, specs{every(t, time.Hour)}, false},
		{90 * time.Second, specs{every(t, 5*time.Minute)}, false},
		{quarter, specs{cron(t, "* * * * *", "")}, true},
		{59 * time.Second, specs{cron(t, "* * * * *", "")}, false},
		{quarter, specs{cron(t, "*/15 * * * *", "America/New_York")}, true},
		{quarter, specs{cron(t, "0 * * * *", "")}, false},
		{quarter, specs{cron(t, "*/5 9 * * *", "")}, false},
		{quarter, specs{cron(t, "* * 1-30 * *", "")}, false},
		{quarter, specs{cron(t, "0,30 * * * *", ""), cron(t, "15,45 * * * *", "")}, true},
		{quarter, specs{cron(t, "0,30 * * * *", ""), cron(t, "0,30 * * * *", "Asia/Kathmandu")}, true},
		{quarter, specs{cron(t, "0,30 * * * *", ""), every(t, 2*quarter)}, false},
		{quarter, specs{cron(t, "* * * * 1-5", "Europe/Dublin"), cron(t, "* * * * 6,7", "Europe/Dublin")}, true},
		{quarter, specs{cron(t, "* * 1-28 * 1-6", ""), cron(t, "* * * 1,3-12 *", "")}, false}, // a leap day on a Sunday
		{day, specs{cron(t, "@daily", "")}, true},
		{day, specs{cron(t, "@daily", "Europe/Dublin")}, false}, // one day has 25 hours
	} {
		if got := schedule.KeepsAwake(tt.idle, tt.specs...); got != tt.want {
			t.Errorf("%s at %s: got %t", tt.specs, tt.idle, got)
		}
	}
}

func TestHoldingAwakeBeginsAtTheLongestGap(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 40 {
		o := oracle{minutes: choice{r.IntN(60)}, hours: choose(r, 0, 1, 2, 3, 12, 23)}
		s := cron(t, o.String(), oddZones[r.IntN(len(oddZones))])
		var longest time.Duration
		for last := s.Next(at(t, "2028-01-01T00:00Z"), 0); last.Year() == 2028; last = s.Next(last, 0) {
			longest = max(longest, s.Next(last, 0).Sub(last))
		}
		if !schedule.KeepsAwake(longest, s) || schedule.KeepsAwake(longest-time.Second, s) {
			t.Errorf("%s: the answer does not change at %s", s.Identity(), longest)
		}
	}
}

func BenchmarkHoldsAwakeAtWorst(b *testing.B) {
	var specs []*schedule.Spec
	for i := range 20 {
		specs = append(specs, cron(b, "* * 1-15 * 0-6", oddZones[i%len(oddZones)]))
	}
	for b.Loop() {
		schedule.KeepsAwake(time.Minute, specs...)
	}
}
