package scale

import (
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func TestReplicasFollowALoadThatLasts(t *testing.T) {
	rule := manifest.Default().Scale
	rule.Min, rule.Max = 2, 8
	const gap = -1
	for what, tc := range map[string]struct {
		from  int
		loads []float64 // every 30 s
		want  int
	}{
		"within a tenth of the target": {4, slices.Repeat([]float64{110, 90}, 20), 4},
		"up, too soon":                 {2, []float64{200, 200}, 2},
		"up after a minute":            {2, []float64{200, 200, 200}, 4},
		"up by the least asked":        {2, []float64{400, 150, 400}, 3},
		"up to the most":               {2, []float64{1e300, 1e300, 1e300}, 8},
		"up, but for a lull":           {2, []float64{200, 200, 100, 200, 200}, 2},
		"down, too soon":               {8, slices.Repeat([]float64{25}, 10), 8},
		"down after five minutes":      {8, append(slices.Repeat([]float64{25}, 10), 50), 4},
		"down to the least":            {8, slices.Repeat([]float64{0}, 11), 2},
		"down, but for missing data":   {8, slices.Repeat([]float64{0, 0, 0, 0, gap}, 9), 8},
	} {
		var trend Trend
		replicas, now := tc.from, time.Unix(1e9, 0)
		for _, load := range tc.loads {
			now = now.Add(rule.Interval.Std())
			if load == gap {
				trend = Trend{}
				continue
			}
			trend, replicas = trend.Next(rule, replicas, load, now)
		}
		if replicas != tc.want {
			t.Errorf("%s: got %d, want %d", what, replicas, tc.want)
		}
	}
}
