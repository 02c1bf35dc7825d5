package schedule

import "time"

// The sets that a * stands for.
const (
	allHours    set = 1<<24 - 1
	allDays     set = 1<<32 - 2
	allMonths   set = 1<<13 - 2
	allWeekdays set = 1<<7 - 1
)

// cron is a parsed expression that matches some wall time.
type cron struct {
	minutes, hours, days, months set
	weekdays                     set  // Sunday is 0
	eitherDay                    bool // a date needs only one of days and weekdays
}

// next returns the first instant after the given one at which c fires in z.
func (c *cron) next(after int64, z zone) int64 {
	if c.hours == allHours {
		return c.nextShown(after, z)
	}
	return c.nextReached(after, z)
}

// nextShown finds the next instant at which the zone's clocks show a matching time.
// A repeated hour fires twice, and a skipped hour not at all.
func (c *cron) nextShown(after int64, z zone) int64 {
	t := after + 1
	for {
		offset, until := z.offsetAt(t)
		if due := c.firstWall(t+offset) - offset; due < until {
			return due
		}
		t = until
	}
}

// nextReached finds the next instant at which the zone's clocks reach or pass a
// matching time for the first time.
func (c *cron) nextReached(after int64, z zone) int64 {
	wall := z.wall(after)
	for {
		wall = c.firstWall(wall + 1)
		if due := z.reaches(wall); due > after {
			return due
		}
	}
}

// firstWall returns the first matching wall time that is not before from.
func (c *cron) firstWall(from int64) int64 {
	from = floor(from+minute-1, minute)
	midnight := floor(from, day)
	for earliest := from - midnight; ; midnight, earliest = midnight+day, 0 {
		if !c.matchesDate(midnight) {
			continue
		}
		if clock, ok := c.firstClock(earliest); ok {
			return midnight + clock
		}
	}
}

// firstClock returns the first matching time of day that is not before from, a
// whole minute. Both are in seconds since midnight.
func (c *cron) firstClock(from int64) (clock int64, ok bool) {
	h := int(from / hour)
	if m, ok := c.minutes.from(int(from % hour / minute)); ok && c.hours.has(h) {
		return int64(h*hour + m*minute), true
	}
	h, ok = c.hours.from(h + 1)
	m, _ := c.minutes.from(0)
	return int64(h*hour + m*minute), ok
}

// matchesDate reports whether c fires on the date of a wall time.
func (c *cron) matchesDate(wall int64) bool {
	date := calendar(wall)
	_, month, dayOfMonth := date.Date()
	byDay, byWeekday := c.days.has(dayOfMonth), c.weekdays.has(int(date.Weekday()))
	return c.months.has(int(month)) && (byDay && byWeekday || c.eitherDay && (byDay || byWeekday))
}

// isDaily reports whether c matches every date.
func (c *cron) isDaily() bool {
	return c.days == allDays && c.months == allMonths && c.weekdays == allWeekdays
}

// canFire reports whether any date matches. Every date falls on every weekday
// in some year, so only the lengths of the months can rule them all out.
func (c *cron) canFire() bool {
	const leapYear = 2000
	earliest, _ := c.days.from(1)
	for month := time.January; month <= time.December; month++ {
		length := time.Date(leapYear, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		if c.months.has(int(month)) && (c.eitherDay || earliest <= length) {
			return true
		}
	}
	return false
}
