package schedule

import "time"

// Gaps are measured from a fixed date, so that the answer does not depend on
// today's date. In 28 years every date falls on every weekday.
const (
	surveyStart = 1830297600 // 2028-01-01 00:00 UTC
	surveyYear  = 367 * day
	surveyCycle = 28 * surveyYear
)

// KeepsAwake reports whether the specs together never leave a gap longer than idle, whatever their seeds are.
// It includes gaps that daylight saving lengthens. At worst it takes a few milliseconds for each spec.
//
// An interval longer than idle is ignored, because with some seed it fires just
// as the other specs' longest gap begins.
func KeepsAwake(idle time.Duration, specs ...*Spec) bool {
	var crons []*dayPlanner
	length := int64(surveyYear)
	for _, s := range specs {
		switch {
		case s.interval == 0:
			crons = append(crons, newDayPlanner(s))
			if !s.cron.isDaily() {
				length = surveyCycle
			}
		case s.interval <= idle:
			return true
		}
	}
	return len(crons) > 0 && gapsWithin(int64(idle/time.Second), crons, length)
}

// gapsWithin reports whether no gap exceeds limit in a survey of some length.
func gapsWithin(limit int64, crons []*dayPlanner, length int64) bool {
	last := int64(surveyStart)
	for midnight := last; midnight < surveyStart+length; midnight += day {
		var all dayPlan
		for _, c := range crons {
			for h, minutes := range c.plan(midnight) {
				all[h] |= minutes
			}
		}
		for h, minutes := range all {
			for m, ok := minutes.from(0); ok; m, ok = minutes.from(m + 1) {
				t := midnight + int64(h*hour+m*minute)
				if t-last > limit {
					return false
				}
				last = t
			}
		}
	}
	return surveyStart+length-last <= limit
}
