// Package schedule says when recurring work is due and when warm windows are
// open. It reads no clock. Its errors are of kind [fault.Invalid].
package schedule

import (
	"fmt"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// The range of intervals that [Every] accepts.
const (
	minInterval = time.Minute
	maxInterval = 30 * 24 * time.Hour
)

// Lengths of time, in the seconds that this package computes with.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// Spec is an endless series of occurrences, made by [Every] or [Cron]. It never
// changes, so goroutines may share one.
type Spec struct {
	text     string
	interval time.Duration // zero for cron
	cron     cron
	zone     zone
}

// Every returns a spec that recurs at an interval of whole seconds, from a
// minute to 30 days.
func Every(d time.Duration) (*Spec, error) {
	switch {
	case d < minInterval:
		return nil, fault.Invalid.Errorf("the interval is too short: use 1m to 30d")
	case d > maxInterval:
		return nil, fault.Invalid.Errorf("the interval is too long: use 1m to 30d")
	case d%time.Second != 0:
		return nil, fault.Invalid.Errorf("the interval has a fraction of a second: use whole seconds")
	}
	return &Spec{text: "every " + formatInterval(d), interval: d, zone: zone{time.UTC}}, nil
}

// Cron returns the spec of a five-field cron expression, or of a shorthand such
// as @daily, on the clocks of the named zone. The empty name means UTC. It
// refuses an expression that can never fire.
func Cron(expr, zone string) (*Spec, error) {
	expr = strings.Join(strings.Fields(expr), " ")
	c, err := parseCron(expr)
	if err != nil {
		return nil, fault.Invalid.Errorf("cron %.80q: %w", expr, err)
	}
	z, err := loadZone(zone)
	if err != nil {
		return nil, err
	}
	return &Spec{text: "cron " + expr, cron: c, zone: z}, nil
}

// Next returns the first occurrence strictly after a time, in UTC and in whole
// seconds. There always is one. It does not allocate.
//
// An interval's occurrences are the Unix times that equal seed, modulo the
// interval. Cron ignores seed. When the clocks change, an expression that names
// every hour keeps its rhythm. Any other fires when the clocks first reach or
// pass each of its times: once for a repeated time, and at the jump for all
// those that were skipped.
func (s *Spec) Next(after time.Time, seed uint64) time.Time {
	if s.interval == 0 {
		return time.Unix(s.cron.next(after.Unix(), s.zone), 0).UTC()
	}
	t, interval := after.Unix(), int64(s.interval/time.Second)
	offset := int64(seed % uint64(interval))
	return time.Unix(floor(t-offset, interval)+offset+interval, 0).UTC()
}

// String returns a form such as "every 5m" or "cron 30 2 * * *", with no zone.
func (s *Spec) String() string { return s.text }

// Location returns the zone of a cron expression, or UTC for an interval.
func (s *Spec) Location() *time.Location { return s.zone.location }

// Identity returns text that differs between any two specs whose occurrences could differ.
func (s *Spec) Identity() string { return s.text + " " + s.zone.location.String() }

// Interval returns what was given to [Every], or zero for cron.
func (s *Spec) Interval() time.Duration { return s.interval }

// formatInterval leaves out the units that are zero. Like a manifest's
// durations, it counts in days from two days up.
func formatInterval(d time.Duration) string {
	text, left := "", int64(d/time.Second)
	take := func(unit int64, symbol string) {
		if left >= unit {
			text += fmt.Sprintf("%d%s", left/unit, symbol)
			left %= unit
		}
	}
	if left >= 2*day {
		take(day, "d")
	}
	take(hour, "h")
	take(minute, "m")
	take(1, "s")
	return text
}

// floor rounds t down to a multiple of unit, also when t is negative.
func floor(t, unit int64) int64 { return t - (t%unit+unit)%unit }
