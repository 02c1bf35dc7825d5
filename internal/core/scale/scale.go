// Package scale decides how many replicas an instance needs. It is pure.
package scale

import (
	"math"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// Trend records for how long the load has called for a change in one direction. The zero value
// means no trend. Start again from the zero value after a gap in the readings.
type Trend struct {
	since time.Time
	count int // the replica count nearest to the present one that every reading has called for
	up    bool
}

// Next takes the mean load of a replica over the last interval, and returns the
// new trend and how many replicas there should be now.
func (t Trend) Next(rule manifest.Scale, replicas int, load float64, now time.Time) (Trend, int) {
	wanted := replicas
	if math.Abs(load/rule.Target-1) > rule.Tolerance+1e-9 {
		wanted = int(math.Ceil(min(float64(replicas)*load/rule.Target, float64(rule.Max))))
	}
	wanted = min(max(wanted, rule.Min), rule.Max)
	up, delay := wanted > replicas, rule.DownAfter
	switch {
	case wanted == replicas:
		return Trend{}, replicas
	case t.since.IsZero() || t.up != up:
		t = Trend{since: now, count: wanted, up: up}
	case up:
		t.count = min(t.count, wanted)
	default:
		t.count = max(t.count, wanted)
	}
	if up {
		delay = rule.UpAfter
	}
	if now.Sub(t.since) < delay.Std() {
		return t, replicas
	}
	return Trend{}, t.count
}
