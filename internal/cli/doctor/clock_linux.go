package doctor

import "golang.org/x/sys/unix"

// checkClock asks the kernel whether the clock is synchronized. A time daemon tells the kernel that.
func checkClock() Finding {
	const remedy = "run `timedatectl set-ntp true`, or install chrony"
	switch state, err := unix.Adjtimex(new(unix.Timex)); {
	case err != nil:
		return warn("the kernel does not say whether it is synchronised: "+err.Error(), remedy)
	case state == unix.TIME_ERROR:
		return warn("it is not synchronised, and schedules and certificates depend on it", remedy)
	}
	return ok("it is synchronised")
}
