package backoff_test

import (
	"math"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
)

func TestDelaysDoubleUpToTheLimit(t *testing.T) {
	const first, limit = time.Second, 5 * time.Second
	var last time.Duration
	for n, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, limit, limit} {
		last = backoff.Next(last, first, limit)
		if nth := backoff.Nth(n, first, limit); last != want || nth != want {
			t.Errorf("delay %d: Next gave %s and Nth gave %s, want %s", n, last, nth, want)
		}
	}
}

func TestALongSeriesDoesNotOverflow(t *testing.T) {
	for _, limit := range []time.Duration{time.Hour, math.MaxInt64} {
		if got := backoff.Nth(math.MaxInt, time.Second, limit); got != limit {
			t.Errorf("got %s, want %s", got, limit)
		}
	}
}
