package schedule

import (
	"fmt"
	"strconv"
	"strings"
)

// field is the grammar of one of a cron expression's five parts.
type field struct {
	title       string
	least, most int
	names       []string // of the numbers from least up
}

var (
	minuteField  = field{title: "minute", most: 59}
	hourField    = field{title: "hour", most: 23}
	dayField     = field{title: "day of month", least: 1, most: 31}
	monthField   = field{title: "month", least: 1, most: 12, names: monthNames}
	weekdayField = field{title: "weekday", most: 7, names: weekdayNames}

	monthNames   = strings.Fields("january february march april may june july august september october november december")
	weekdayNames = strings.Fields("sunday monday tuesday wednesday thursday friday saturday")
)

// parse reads a lower-case list such as "1,10-20/2". The set is never empty.
func (f field) parse(list string) (set, error) {
	var all set
	for item := range strings.SplitSeq(list, ",") {
		s, err := f.parseItem(item)
		if err != nil {
			return 0, err
		}
		all |= s
	}
	return all, nil
}

func (f field) parseItem(item string) (set, error) {
	bounds, stepText, stepped := strings.Cut(item, "/")
	first, last, err := f.parseBounds(bounds)
	if err != nil {
		return 0, err
	}
	if !stepped {
		return span(first, last, 1), nil
	}
	// A longer step would match only its start: */90 is not every 90 minutes.
	longest := f.most - f.least + 1
	step, ok := number(stepText, 1, longest)
	if !ok {
		return 0, fmt.Errorf("the step of the %s is %.20q: use 1 to %d, or an interval with every", f.title, stepText, longest)
	}
	if !strings.Contains(bounds, "-") {
		last = f.most // "5/15" counts on from 5.
	}
	return span(first, last, step), nil
}

func (f field) parseBounds(text string) (first, last int, err error) {
	if text == "*" {
		return f.least, f.most, nil
	}
	firstText, lastText, isRange := strings.Cut(text, "-")
	if first, err = f.parseValue(firstText); err != nil || !isRange {
		return first, first, err
	}
	if last, err = f.parseValue(lastText); err != nil {
		return 0, 0, err
	}
	if f.title == weekdayField.title && first > 0 && last == 0 {
		last = 7 // Sunday ends the week too, as in "sat-sun".
	}
	if first > last {
		return 0, 0, fmt.Errorf("the %s range %.40q runs backwards: write two ranges with a comma between", f.title, text)
	}
	return first, last, nil
}

func (f field) parseValue(text string) (int, error) {
	if n, ok := number(text, f.least, f.most); ok {
		return n, nil
	}
	if i, ok := nameIndex(f.names, text); ok {
		return f.least + i, nil
	}
	remedy := fmt.Sprintf("use %d to %d", f.least, f.most)
	if f.names != nil {
		remedy += fmt.Sprintf(", or %.3s to %.3s", f.names[0], f.names[len(f.names)-1])
	}
	return 0, fmt.Errorf("the %s is %.20q: %s", f.title, text, remedy)
}

// number reads digits, with no sign, that give a number within a range.
func number(text string, least, most int) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return int(n), err == nil && least <= int(n) && int(n) <= most
}

// nameIndex finds a name that is given whole, or cut to three letters or more.
func nameIndex(names []string, text string) (int, bool) {
	for i, name := range names {
		if len(text) >= 3 && strings.HasPrefix(name, text) {
			return i, true
		}
	}
	return 0, false
}
