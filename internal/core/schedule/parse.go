package schedule

import (
	"errors"
	"fmt"
	"strings"
)

// maxText bounds a cron expression or a window, in bytes.
const maxText = 1024

var shorthands = map[string]string{
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
	"@monthly":  "0 0 1 * *",
	"@weekly":   "0 0 * * 0",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@hourly":   "0 * * * *",
}

// parseCron reads an expression whose fields are one space apart.
func parseCron(expr string) (cron, error) {
	expr = strings.ToLower(expr)
	if long, ok := shorthands[expr]; ok {
		expr = long
	}
	switch {
	case len(expr) > maxText:
		return cron{}, fmt.Errorf("it is over the limit of %d bytes: shorten it with ranges and steps", maxText)
	case strings.HasPrefix(expr, "tz="), strings.HasPrefix(expr, "cron_tz="):
		return cron{}, errors.New("the zone does not go in the expression: give it as timezone")
	case strings.HasPrefix(expr, "@every"):
		return cron{}, errors.New(`an interval is not cron: write one like every = "5m"`)
	case expr == "@reboot":
		return cron{}, errors.New("it names no time: do the work when the app starts, or in a worker")
	case strings.HasPrefix(expr, "@"):
		return cron{}, errors.New("no such shorthand: use @hourly, @daily, @weekly, @monthly or @yearly")
	}
	return parseFields(strings.Fields(expr))
}

func parseFields(texts []string) (cron, error) {
	fields := [...]field{minuteField, hourField, dayField, monthField, weekdayField}
	if len(texts) != len(fields) {
		return cron{}, fmt.Errorf("it needs 5 fields, not %d: write minute, hour, day of month, month and weekday, with no seconds or year", len(texts))
	}
	var sets [len(fields)]set
	for i, f := range fields {
		var err error
		if sets[i], err = f.parse(texts[i]); err != nil {
			return cron{}, err
		}
	}
	c := cron{
		minutes: sets[0], hours: sets[1], days: sets[2], months: sets[3], weekdays: foldSunday(sets[4]),
		// Vixie cron takes any field that starts with * as unrestricted, */2 too.
		eitherDay: texts[2][0] != '*' && texts[4][0] != '*',
	}
	if !c.canFire() {
		return cron{}, errors.New("it can never fire, since none of its months has such a day: change the day or the month")
	}
	return c, nil
}

// foldSunday turns weekday 7 into weekday 0.
func foldSunday(weekdays set) set { return (weekdays | weekdays>>7) & allWeekdays }
