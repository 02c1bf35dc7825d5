package schedule

import (
	"errors"
	"fmt"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// Window is a stretch of the day that recurs on some days of the week. The zero
// value never opens.
type Window struct {
	text       string
	weekdays   set   // the days on which the window opens; Sunday is 0
	start, end int64 // in seconds from midnight on the day that it opens
	zone       zone
}

var errWindowForm = errors.New(`write days, times and a zone like "Mon-Fri 08:00-18:00 Europe/Dublin", or only the times`)

// ParseWindow reads a window such as "Mon-Fri 08:00-18:00 Europe/Dublin".
//
// The days are a list of names and ranges, which may wrap as "Fri-Mon" does;
// without them it opens daily. A window that closes earlier in the day than it
// opens runs past midnight, and belongs to the day on which it opens. It may
// close at 24:00. Without a zone it is in UTC.
func ParseWindow(text string) (Window, error) {
	w := Window{text: strings.Join(strings.Fields(text), " ")}
	if err := w.parse(); err != nil {
		return Window{}, fault.Invalid.Errorf("window %.80q: %w", w.text, err)
	}
	return w, nil
}

// parse sets the other fields from w.text.
func (w *Window) parse() (err error) {
	words := strings.Fields(strings.ReplaceAll(w.text, ", ", ","))
	w.weekdays = allWeekdays
	if len(words) > 1 && !strings.Contains(words[0], ":") {
		if w.weekdays, err = parseWeekdays(words[0]); err != nil {
			return err
		}
		words = words[1:]
	}
	if len(words) == 0 || len(words) > 2 || len(w.text) > maxText {
		return errWindowForm
	}
	if w.start, w.end, err = parseHours(words[0]); err != nil {
		return err
	}
	w.zone, err = loadZone(strings.Join(words[1:], ""))
	return err
}

func parseWeekdays(list string) (set, error) {
	var weekdays set
	for item := range strings.SplitSeq(list, ",") {
		firstName, lastName, isRange := strings.Cut(strings.ToLower(item), "-")
		if !isRange {
			lastName = firstName
		}
		first, firstOK := nameIndex(weekdayNames, firstName)
		last, lastOK := nameIndex(weekdayNames, lastName)
		if !firstOK || !lastOK {
			return 0, fmt.Errorf(`%.20q is not a day or a range of days: write them like "Mon-Fri" or "Sat,Sun"`, item)
		}
		for ; first != last; first = (first + 1) % 7 {
			weekdays |= 1 << first
		}
		weekdays |= 1 << last
	}
	return weekdays, nil
}

// parseHours reads "08:00-18:00" as seconds from one midnight, with from < to.
func parseHours(text string) (from, to int64, err error) {
	fromText, toText, isRange := strings.Cut(text, "-")
	from, fromOK := parseClock(fromText)
	to, toOK := parseClock(toText)
	switch {
	case !isRange:
		return 0, 0, errWindowForm
	case !fromOK || !toOK || from == day:
		return 0, 0, fmt.Errorf(`%.20q is not two times of day: write them like "08:00-18:00", from 00:00 up to 24:00`, text)
	case from == to:
		return 0, 0, errors.New(`it closes as it opens: for a whole day write "00:00-24:00"`)
	case to < from:
		to += day
	}
	return from, to, nil
}

func parseClock(text string) (seconds int64, ok bool) {
	hourText, minuteText, _ := strings.Cut(text, ":")
	h, hourOK := number(hourText, 0, 24)
	m, minuteOK := number(minuteText, 0, 59)
	seconds = int64(h*hour + m*minute)
	return seconds, hourOK && minuteOK && len(minuteText) == 2 && seconds <= day
}

// String returns the window as it was written, with single spaces.
func (w Window) String() string { return w.text }

// MarshalText writes what [Window.String] returns.
func (w Window) MarshalText() ([]byte, error) { return []byte(w.text), nil }

// UnmarshalText reads what [ParseWindow] does.
func (w *Window) UnmarshalText(text []byte) (err error) {
	*w, err = ParseWindow(string(text))
	return err
}
