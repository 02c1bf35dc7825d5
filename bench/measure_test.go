package main

import (
	"math"
	"testing"
)

func TestVerdicts(t *testing.T) {
	for i, c := range []struct {
		measure             measure
		comparison, verdict string
	}{
		{compareMedians("", count, series{1, 130, 900}, series{100}).ratioAtLeast(1.3), "1.30x", "met"},
		{compareMedians("", count, series{129}, series{100}).ratioAtLeast(1.3), "1.29x", "MISSED"},
		{compare("", milliseconds, 9, 4).atMostOver(5), "+5.00 ms", "met"},
		{compare("", milliseconds, 9.5, 4).atMostOver(5), "+5.50 ms", "MISSED"},
		{compare("", mebibytes, 150, 10).atMost(150), "+140.0 MiB", "met"},
		{compare("", mebibytes, 151, 10).atMost(150), "+141.0 MiB", "MISSED"},
		{compare("", percent, 0.2, 0).under(0.2), "+0.20%", "MISSED"},
		{compare("", percent, math.NaN(), math.NaN()).under(0.2), "-", "not measured"},
		{compare("", seconds, 4, 2).ratioAtMost(2), "2.00x", "met"},
		{compare("", seconds, 5, 2).ratioAtMost(2), "2.50x", "MISSED"},
		{compare("", seconds, 1, 2), "-1.00 s", ""},
	} {
		if m := c.measure; m.comparison != c.comparison || m.verdict() != c.verdict {
			t.Errorf("case %d: got %q, %q; want %q, %q", i, m.comparison, m.verdict(), c.comparison, c.verdict)
		}
	}
}
