package manifest

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// Duration is a length of time as users write it.
type Duration time.Duration

// Never is the duration written "never".
const Never = Duration(math.MaxInt64)

const (
	millisecond = Duration(time.Millisecond)
	minute      = Duration(time.Minute)
	hour        = Duration(time.Hour)
	day         = 24 * hour
)

// ParseDuration reads "never", or numbers with units as [time.ParseDuration]
// does, which may start with days: "100ms", "1h30m", "7d". It refuses a sign,
// and a number without a unit.
func ParseDuration(s string) (Duration, error) {
	if s == "never" {
		return Never, nil
	}
	if isNumber(s) {
		return 0, fault.Invalid.Errorf(`%.20s has no unit: write "%.20[1]ss" for seconds or "%.20[1]sm" for minutes`, s)
	}
	d, ok := parseUnits(s)
	if !ok {
		return 0, fault.Invalid.Errorf(`%.40q is not a duration: write one like "100ms", "30s", "15m", "1h30m" or "7d"`, s)
	}
	return d, nil
}

func parseUnits(s string) (d Duration, ok bool) {
	days, rest, hasDays := strings.Cut(s, "d")
	if !hasDays {
		days, rest = "0", s
	}
	if s == "" || !isNumber(days) || strings.ContainsAny(rest, "+-") {
		return 0, false
	}
	// The standard library knows no days, so read them as hours and scale.
	hours, err := time.ParseDuration(days + "h")
	if err != nil {
		return 0, false
	}
	less, err := time.ParseDuration("0s" + rest)
	if err != nil || Duration(hours) >= (Never-Duration(less))/24 {
		return 0, false
	}
	return Duration(24*hours + less), true
}

func isNumber(s string) bool {
	digits := strings.Replace(s, ".", "", 1)
	return digits != "" && strings.Trim(digits, "0123456789") == ""
}

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// String returns the form that [ParseDuration] reads, without units that are
// zero. It counts in days from two days up.
func (d Duration) String() string {
	if d == Never {
		return "never"
	}
	var text string
	take := func(unit Duration, symbol string) {
		if d >= unit {
			text += strconv.FormatInt(int64(d/unit), 10) + symbol
			d %= unit
		}
	}
	if d >= 2*day {
		take(day, "d")
	}
	take(hour, "h")
	take(minute, "m")
	if d != 0 || text == "" {
		text += d.Std().String()
	}
	return text
}

// MarshalText writes what [Duration.String] returns.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what [ParseDuration] does.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}
