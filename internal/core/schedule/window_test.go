package schedule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/schedule"
)

func TestWarmGivesThePresentPeriodOrTheNext(t *testing.T) {
	// 2025-06-02 is a Monday.
	for _, tt := range []struct{ windows, now, from, until string }{
		{"Mon-Fri 08:00-18:00 Europe/Dublin", "2025-06-02T07:00Z", "2025-06-02T07:00Z", "2025-06-02T17:00Z"},
		{"Mon-Fri 08:00-18:00 Europe/Dublin", "2025-06-06T17:00Z", "2025-06-09T07:00Z", "2025-06-09T17:00Z"},
		{"sun 22:00-6:00", "2025-06-02T01:00Z", "2025-06-01T22:00Z", "2025-06-02T06:00Z"},
		{"Wed, Fri-Mon 00:00-24:00", "2025-06-01T01:00Z", "2025-05-30T00:00Z", "2025-06-03T00:00Z"},
		{"12:00-14:00;08:00-12:00;09:00-10:00", "2025-06-02T01:00Z", "2025-06-02T08:00Z", "2025-06-02T14:00Z"},
		{"00:00-24:00", "2025-06-10T01:00Z", "2025-06-02T01:00Z", "2025-06-18T01:00Z"},
		{"Sun 00:00-24:00 America/New_York", "2025-11-02T12:00Z", "2025-11-02T00:00-04:00", "2025-11-03T00:00-05:00"},
		{"Sun 02:00-02:30 America/New_York", "2025-03-03T00:00Z", "2025-03-09T03:00-04:00", "2025-03-09T03:30-04:00"},
	} {
		var windows []schedule.Window
		for text := range strings.SplitSeq(tt.windows, ";") {
			w, err := schedule.ParseWindow(text)
			if err != nil {
				t.Fatal(err)
			}
			windows = append(windows, w)
		}
		if from, until := schedule.Warm(windows, at(t, tt.now)); !from.Equal(at(t, tt.from)) || !until.Equal(at(t, tt.until)) {
			t.Errorf("%s at %s: got %s to %s, want %s to %s", tt.windows, tt.now, from, until, tt.from, tt.until)
		}
	}
}

func TestNoWindowsAreNeverWarm(t *testing.T) {
	for _, windows := range [][]schedule.Window{nil, {{}}} {
		if from, until := schedule.Warm(windows, time.Unix(0, 0)); !from.IsZero() || !until.IsZero() {
			t.Errorf("got %s to %s, want zero times", from, until)
		}
	}
}

func TestBadWindowsAreRefusedWithTheReason(t *testing.T) {
	for text, reason := range map[string]string{
		"":                     "write days, times",
		"08:00 - 18:00":        "write days, times",
		"Weekdays 08:00-18:00": "not a day",
		"8-18":                 "not two times",
		"24:00-01:00":          "not two times",
		"08:00-24:01":          "not two times",
		"08:00-08:00":          "whole day",
		"08:00-18:00 Local":    "time zone",
	} {
		_, err := schedule.ParseWindow(text)
		wantInvalid(t, err, reason)
	}
}

func FuzzWindowsOpenOrAreRefused(f *testing.F) {
	f.Add("Fri-Mon,Wed 22:00-02:30 Europe/Dublin", uint32(1_800_000_000))
	f.Fuzz(func(t *testing.T, text string, unix uint32) {
		w, err := schedule.ParseWindow(text)
		if err != nil {
			wantInvalid(t, err, "window")
			return
		}
		if err := w.UnmarshalText([]byte(w.String())); err != nil {
			t.Fatal(err)
		}
		now := time.Unix(int64(unix), 0)
		if from, until := schedule.Warm([]schedule.Window{w}, now); !until.After(now) || !until.After(from) {
			t.Errorf("%s at %s: got %s to %s", w, now, from, until)
		}
	})
}
