package main

import "testing"

func TestMedianAndPercentile(t *testing.T) {
	var countdown series
	for n := 200.0; n > 0; n-- {
		countdown = append(countdown, n)
	}
	for _, c := range []struct {
		values      series
		median, p99 float64
	}{
		{series{7}, 7, 7},
		{series{9, 1, 2}, 2, 9},
		{series{4, 1, 9, 2}, 3, 9},
		{countdown, 100.5, 198},
	} {
		if median, p99 := c.values.median(), c.values.p99(); median != c.median || p99 != c.p99 {
			t.Errorf("%v: got %v and %v, want %v and %v", c.values, median, p99, c.median, c.p99)
		}
	}
}
