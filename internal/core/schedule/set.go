package schedule

import "math/bits"

// set holds numbers from 0 to 63.
type set uint64

// span returns the numbers from first to last, step apart.
func span(first, last, step int) set {
	var s set
	for n := first; n <= last; n += step {
		s |= 1 << n
	}
	return s
}

func (s set) has(n int) bool { return s&(1<<n) != 0 }

// from returns the least member that is n or more, if there is one.
func (s set) from(n int) (member int, ok bool) {
	rest := uint64(s >> n)
	return n + bits.TrailingZeros64(rest), rest != 0
}
