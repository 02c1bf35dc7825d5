package membership

import (
	"golang.org/x/sys/unix"
)

// steadyClock counts sleep here, unlike on Linux.
const steadyClock = unix.CLOCK_MONOTONIC_RAW
