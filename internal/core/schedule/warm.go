package schedule

import (
	"cmp"
	"slices"
	"time"
)

// horizon is how far [Warm] looks each way: a week, and a day for changing clocks.
const horizon = 8 * day

// period is the instants from one up to, but not including, another.
type period struct{ from, until int64 }

// Warm returns the period of the windows that contains now, so that from <= now
// < until, or else the next one. Periods that overlap or adjoin count as one,
// which is cut off eight days from now. With no windows it returns zero times.
func Warm(windows []Window, now time.Time) (from, until time.Time) {
	t := now.Unix()
	var periods []period
	for _, w := range windows {
		periods = w.appendPeriods(periods, t)
	}
	for _, p := range merge(periods) {
		if p.until > t {
			return time.Unix(max(p.from, t-horizon), 0).UTC(), time.Unix(min(p.until, t+horizon), 0).UTC()
		}
	}
	return time.Time{}, time.Time{}
}

// appendPeriods appends the periods of w that open on a date within the horizon of the
// instant t. Each period lasts until the clocks first reach its end.
func (w Window) appendPeriods(periods []period, t int64) []period {
	if w.weekdays == 0 {
		return periods
	}
	today := floor(w.zone.wall(t), day)
	for midnight := today - horizon; midnight <= today+horizon; midnight += day {
		if !w.weekdays.has(int(calendar(midnight).Weekday())) {
			continue
		}
		p := period{from: w.zone.reaches(midnight + w.start), until: w.zone.reaches(midnight + w.end)}
		if p.from == p.until {
			p.until += w.end - w.start // The clocks skipped the whole period, so it begins at the jump.
		}
		periods = append(periods, p)
	}
	return periods
}

// merge sorts periods in place, and returns them with those that touch joined.
func merge(periods []period) []period {
	slices.SortFunc(periods, func(a, b period) int { return cmp.Compare(a.from, b.from) })
	var merged []period
	for _, p := range periods {
		if last := len(merged) - 1; last >= 0 && p.from <= merged[last].until {
			merged[last].until = max(merged[last].until, p.until)
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}
