package schedule

import (
	"math"
	"regexp"
	"time"
	_ "time/tzdata" // Zones must work on a machine with no zone database.

	"github.com/torpor-host/torpor/internal/core/fault"
)

// zone converts between instants, which are Unix times, and wall times. A wall
// time is a reading of the zone's clocks, written as the Unix time at which
// clocks in UTC read the same.
type zone struct{ location *time.Location }

// zoneName matches IANA names. It excludes the other files in a machine's zone
// directory, such as "localtime" and "right/UTC".
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)*$`)

// loadZone returns the zone with an IANA name, or UTC for the empty name.
func loadZone(name string) (zone, error) {
	switch {
	case name == "":
		return zone{time.UTC}, nil
	case name == "Local":
		return zone{}, fault.Invalid.Errorf(`time zone "Local" differs between machines: name one, such as "Europe/Dublin"`)
	case zoneName.MatchString(name):
		if location, err := time.LoadLocation(name); err == nil {
			return zone{location}, nil
		}
	}
	return zone{}, fault.Invalid.Errorf(`unknown time zone %.60q: write a name like "Europe/Dublin" or "UTC", with its capitals`, name)
}

// offsetAt returns how far the clocks are ahead of UTC at the instant t, and a
// later instant until which that offset stays the same.
func (z zone) offsetAt(t int64) (offset, until int64) {
	local := time.Unix(t, 0).In(z.location)
	_, seconds := local.Zone()
	_, end := local.ZoneBounds()
	switch {
	case end.IsZero():
		return int64(seconds), math.MaxInt64
	case end.Unix() <= t:
		// Where a zone follows a yearly rule, ZoneBounds ends each year after
		// 365 days, which is in the past on the last day of a leap year.
		return int64(seconds), floor(t, day) + day
	}
	return int64(seconds), end.Unix()
}

// wall returns the wall time at an instant.
func (z zone) wall(t int64) int64 {
	_, offset := time.Unix(t, 0).In(z.location).Zone()
	return t + int64(offset)
}

// reaches returns the first instant at which the clocks show the given wall time or a later
// one. [time.Date] does not promise that for a skipped or repeated time.
func (z zone) reaches(wall int64) int64 {
	t := wall - day // No zone is a day ahead of UTC.
	for {
		offset, until := z.offsetAt(t)
		if wall-offset < until {
			return max(t, wall-offset)
		}
		t = until
	}
}

// calendar returns a wall time in a form that knows its date.
func calendar(wall int64) time.Time { return time.Unix(wall, 0).UTC() }
