package schedule_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/schedule"
)

func cron(t testing.TB, expr, zone string) *schedule.Spec {
	t.Helper()
	s, err := schedule.Cron(expr, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func every(t testing.TB, d time.Duration) *schedule.Spec {
	t.Helper()
	s, err := schedule.Every(d)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func at(t testing.TB, text string) time.Time {
	t.Helper()
	when, err := time.Parse("2006-01-02T15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return when
}

func wantInvalid(t *testing.T, err error, reason string) {
	t.Helper()
	if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), reason) {
		t.Errorf("got error %v, want an invalid one with %q", err, reason)
	}
}

func TestCronFiresAtItsTimes(t *testing.T) {
	// Each series is a start and the occurrences that follow it.
	for _, tt := range []struct{ name, expr, zone, series string }{
		{"skipped time", "30 2 * * *", "America/Los_Angeles", "2025-03-08T02:30-08:00 2025-03-09T03:00-07:00 2025-03-10T02:30-07:00"},
		{"several skipped times", "0,30 2,3 * * *", "America/New_York", "2025-03-09T00:00-05:00 2025-03-09T03:00-04:00 2025-03-09T03:30-04:00"},
		{"repeated time", "30 1 * * *", "America/New_York", "2025-11-02T00:00-04:00 2025-11-02T01:30-04:00 2025-11-03T01:30-05:00"},
		{"from the repeat", "30 1 * * *", "America/New_York", "2025-11-02T01:10-05:00 2025-11-03T01:30-05:00"},
		{"rhythm in a repeat", "*/15 * * * *", "America/New_York", "2025-11-02T01:30-04:00 2025-11-02T01:45-04:00 2025-11-02T01:00-05:00 2025-11-02T01:15-05:00"},
		{"rhythm over a jump", "30 * * * *", "America/New_York", "2025-03-09T01:30-05:00 2025-03-09T03:30-04:00"},
		{"half-hour jump", "15 2 * * *", "Australia/Lord_Howe", "2025-10-05T00:00+10:30 2025-10-05T02:30+11:00 2025-10-06T02:15+11:00"},
		{"skipped midnight", "@daily", "America/Santiago", "2025-09-06T12:00-04:00 2025-09-07T01:00-03:00 2025-09-08T00:00-03:00"},
		{"end of a leap year", "0 * * * *", "Europe/Dublin", "2040-12-30T23:00Z 2040-12-31T00:00Z 2040-12-31T01:00Z"},
		{"leap day", "0 0 29 2 *", "", "2095-01-01T00:00Z 2096-02-29T00:00Z 2104-02-29T00:00Z"},
		{"day or weekday", "0 0 13 * FRI", "", "2025-01-09T00:00Z 2025-01-10T00:00Z 2025-01-13T00:00Z 2025-01-17T00:00Z"},
		{"starred day and weekday", "0 0 */2 * fri", "", "2025-01-01T00:00Z 2025-01-03T00:00Z 2025-01-17T00:00Z"},
		{"weekday of a short month", "0 0 30 feb 7", "", "2025-01-01T00:00Z 2025-02-02T00:00Z"},
		{"range to Sunday", "0 0 * * sat-sun", "", "2025-01-01T00:00Z 2025-01-04T00:00Z 2025-01-05T00:00Z 2025-01-11T00:00Z"},
		{"steps", " 5/30\t1-4/3 * * * ", "", "2025-01-01T01:00Z 2025-01-01T01:05Z 2025-01-01T01:35Z 2025-01-01T04:05Z"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s, series := cron(t, tt.expr, tt.zone), strings.Fields(tt.series)
			for i, want := range series[1:] {
				if got := s.Next(at(t, series[i]), 7); !got.Equal(at(t, want)) {
					t.Errorf("after %s: got %s, want %s", series[i], got.In(s.Location()), want)
				}
			}
		})
	}
}

func TestBadCronIsRefusedWithTheReason(t *testing.T) {
	for expr, reason := range map[string]string{
		"":                      "5 fields, not 0",
		"0 * * * * *":           "5 fields, not 6",
		"TZ=0":                  "timezone",
		"CRON_TZ=UTC 0 0 * * *": "timezone",
		"@every 5m":             "an interval is not cron",
		"@reboot":               "names no time",
		"@often":                "no such shorthand",
		"0 0 30 2 *":            "can never fire",
		"0 0 31 4,jun */2":      "can never fire",
		"60 * * * *":            `minute is "60": use 0 to 59`,
		"+1 * * * *":            "minute",
		"1,,2 * * * *":          "minute",
		"*/0 * * * *":           "step",
		"*/90 * * * *":          "step",
		"0 22-2 * * *":          "backwards",
		"0 0 L * *":             "day of month",
		"0 0 * * 8":             "use 0 to 7, or sun to sat",
	} {
		_, err := schedule.Cron(expr, "")
		wantInvalid(t, err, reason)
	}
	for _, zone := range []string{"Local", "localtime", "Mars/Olympus", "Europe", "../UTC", "right/UTC"} {
		_, err := schedule.Cron("@daily", zone)
		wantInvalid(t, err, "time zone")
	}
}

func TestBadIntervalsAreRefused(t *testing.T) {
	for d, reason := range map[time.Duration]string{59 * time.Second: "short", 721 * time.Hour: "long", time.Hour + 1: "whole"} {
		_, err := schedule.Every(d)
		wantInvalid(t, err, reason)
	}
}

func TestIntervalsKeepTheOffsetOfTheirSeed(t *testing.T) {
	s := every(t, 5*time.Minute)
	for _, seed := range []uint64{0, 299, 300, math.MaxUint64} {
		for _, after := range []time.Time{{}, time.Unix(0, 0), time.Unix(298, 999), time.Unix(1_800_000_000, 1)} {
			got := s.Next(after, seed)
			if !got.After(after) || got.Sub(after) > s.Interval() || (got.Unix()-int64(seed%300))%300 != 0 || got.Nanosecond() != 0 {
				t.Errorf("seed %d, after %s: got %s", seed, after, got)
			}
		}
	}
}

func TestSpecsDescribeThemselves(t *testing.T) {
	for want, s := range map[string]*schedule.Spec{
		"every 1h30s":     every(t, time.Hour+30*time.Second),
		"every 24h":       every(t, 24*time.Hour),
		"every 30d":       every(t, 720*time.Hour),
		"cron 30 2 * * *": cron(t, "30  2 * * *", "Asia/Tokyo"),
	} {
		if s.String() != want {
			t.Errorf("got %s, want %s", s, want)
		}
	}
	if cron(t, "@daily", "").Identity() == cron(t, "@daily", "Asia/Tokyo").Identity() {
		t.Error("two zones share an identity")
	}
}

func BenchmarkNext(b *testing.B) {
	s, after := cron(b, "30 2 * * 1-5", "America/New_York"), at(b, "2026-06-01T12:00Z")
	b.ReportAllocs()
	for b.Loop() {
		s.Next(after, 0)
	}
}

func FuzzCronFiresOrIsRefused(f *testing.F) {
	f.Add("*/5 1-3,7 29 feb */7", uint32(0))
	f.Add("@hourly", uint32(2_240_524_800))
	f.Fuzz(func(t *testing.T, expr string, unix uint32) {
		s, err := schedule.Cron(expr, "America/Havana")
		if err != nil {
			wantInvalid(t, err, "cron")
			return
		}
		if after := time.Unix(int64(unix), 0); !s.Next(after, 0).After(after) {
			t.Errorf("%s does not move on from %s", s, after)
		}
	})
}
