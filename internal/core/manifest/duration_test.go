package manifest_test

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func TestDurationsPrintInTheirShortestForm(t *testing.T) {
	for _, tt := range []struct {
		in   string
		want time.Duration
		text string
	}{
		{"0s", 0, "0s"},
		{"100ms", 100 * time.Millisecond, "100ms"},
		{"1500ms", 1500 * time.Millisecond, "1.5s"},
		{"900s", 15 * time.Minute, "15m"},
		{"1h30m", 90 * time.Minute, "1h30m"},
		{"1h0m5s", time.Hour + 5*time.Second, "1h5s"},
		{"1.5d", 36 * time.Hour, "36h"},
		{"7d", 168 * time.Hour, "7d"},
		{"2d12h", 60 * time.Hour, "2d12h"},
		{"never", manifest.Never.Std(), "never"},
	} {
		got, err := manifest.ParseDuration(tt.in)
		if got.Std() != tt.want || got.String() != tt.text || err != nil {
			t.Errorf("%q: got %d (%[2]s), %v; want %d (%s)", tt.in, got, err, tt.want, tt.text)
		}
	}
}

func TestMalformedDurationsAreRefused(t *testing.T) {
	for _, in := range []string{"", "d", "soon", "-5m", "+5m", "1d-1h", "1h2d", "1d2", "15 m", "1w", "106752d", "9999999999h"} {
		_, err := manifest.ParseDuration(in)
		wantInvalid(t, err, `"`+in+`" is not a duration: write one like "100ms", "30s", "15m", "1h30m" or "7d"`)
	}
	_, err := manifest.ParseDuration("0")
	wantInvalid(t, err, `0 has no unit: write "0s" for seconds or "0m" for minutes`)
}

func FuzzDurationsSurviveTheirText(f *testing.F) {
	f.Add("3d1h30m0.5s")
	f.Fuzz(func(t *testing.T, in string) {
		want, err := manifest.ParseDuration(in)
		if err != nil {
			return
		}
		if got, err := manifest.ParseDuration(want.String()); got != want || got < 0 || err != nil {
			t.Fatalf("%s: got %d, %v; want %d", want, got, err, want)
		}
	})
}
