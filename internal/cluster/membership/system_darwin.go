package membership

import (
	"golang.org/x/sys/unix"
)

// steadyClock keeps running while the machine sleeps. On Linux the clock of this name does not.
const steadyClock = unix.CLOCK_MONOTONIC_RAW
