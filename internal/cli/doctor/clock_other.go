//go:build !linux

package doctor

func checkClock() Finding {
	return warn("this system does not say whether it is synchronised", "have it set its time automatically")
}
