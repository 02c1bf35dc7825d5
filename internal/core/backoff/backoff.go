// Package backoff computes delays that double up to a limit, for retries and
// for polling. It keeps no state and reads no clock: each caller supplies its
// own bounds, and does its own waiting.
package backoff

import "time"

// Next returns the delay that follows last: twice as long, but at least first
// and at most limit. A last delay of zero therefore starts the series.
func Next(last, first, limit time.Duration) time.Duration {
	if last > limit/2 {
		return limit // Doubling could overflow.
	}
	return min(max(2*last, first), limit)
}

// Nth returns delay number n of the series that [Next] produces, counting from
// zero. It suits a caller that counts failures instead of keeping the last delay.
func Nth(n int, first, limit time.Duration) time.Duration {
	delay := min(first, limit)
	for ; n > 0 && delay < limit; n-- {
		delay = Next(delay, first, limit)
	}
	return delay
}
