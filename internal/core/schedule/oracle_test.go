package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// oddZones shift by half an hour, by two hours, at midnight, or backwards in winter.
var oddZones = strings.Fields(`America/New_York Europe/Dublin Australia/Lord_Howe America/Santiago
	America/Havana America/Nuuk Antarctica/Troll Pacific/Chatham Africa/Cairo Africa/Casablanca`)

// choice is the numbers that a field names, or nil for all.
type choice []int

func choose(r *rand.Rand, from ...int) choice {
	var c choice
	for range r.IntN(4) {
		c = append(c, from[r.IntN(len(from))])
	}
	return c
}

func (c choice) has(n int) bool { return c == nil || slices.Contains(c, n) }

func (c choice) String() string {
	if c == nil {
		return "*"
	}
	var numbers []string
	for _, n := range c {
		numbers = append(numbers, strconv.Itoa(n))
	}
	return strings.Join(numbers, ",")
}

// oracle finds occurrences by watching a clock, a minute at a time.
type oracle struct{ minutes, hours, days, weekdays choice }

func (o oracle) String() string {
	return fmt.Sprintf("%s %s %s * %s", o.minutes, o.hours, o.days, o.weekdays)
}

func (o oracle) matches(wall time.Time) bool {
	byDay, byWeekday := o.days.has(wall.Day()), o.weekdays.has(int(wall.Weekday()))
	date := byDay && byWeekday
	if o.days != nil && o.weekdays != nil {
		date = byDay || byWeekday
	}
	return date && o.hours.has(wall.Hour()) && o.minutes.has(wall.Minute())
}

func (o oracle) occurrences(from, until time.Time) []time.Time {
	var all []time.Time
	latest := wall(from)
	for t := from.Add(time.Minute); t.Before(until); t = t.Add(time.Minute) {
		reached := false
		for latest.Before(wall(t)) {
			latest = latest.Add(time.Minute)
			reached = reached || o.matches(latest)
		}
		if o.hours == nil && o.matches(wall(t)) || o.hours != nil && reached {
			all = append(all, t)
		}
	}
	return all
}

func wall(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

func TestCronAgreesWithAClockWatcherAroundChanges(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 600 {
		zone := oddZones[r.IntN(len(oddZones))]
		start := time.Date(2024+r.IntN(20), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, cron(t, "@daily", zone).Location())
		_, change := start.ZoneBounds()
		if change.IsZero() {
			continue
		}
		o := oracle{
			minutes:  choose(r, 0, 15, 30, 44, 45, 59),
			hours:    choose(r, 0, 1, 2, 3, 23),
			days:     choose(r, change.Day(), change.Add(-time.Hour).Day(), 1),
			weekdays: choose(r, 0, 1, 5, 6),
		}
		s, after := cron(t, o.String(), zone), change.Truncate(time.Minute).Add(-30*time.Hour)
		for _, want := range o.occurrences(after, change.Add(50*time.Hour)) {
			for ; after.Before(want); after = after.Add(1 + time.Duration(r.Int64N(int64(10*time.Minute)))) {
				if got := s.Next(after, 0); !got.Equal(want) {
					t.Fatalf("%s after %s in %s: got %s, want %s", s, after, zone, got, want)
				}
			}
			after = want
		}
	}
}
