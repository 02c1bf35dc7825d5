package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
)

// hardware describes the machine, as far as it will say, and whether this is
// root, under which a node does more to confine each launch.
func hardware() string {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // What is not there goes unsaid.
	meminfo, _ := os.ReadFile("/proc/meminfo")

	text := fmt.Sprintf("%s, %d cores", cmp.Or(field(string(cpuinfo), "model name"), "unknown CPU"), runtime.NumCPU())
	if mib, err := parseMiB(string(meminfo), "MemTotal"); err == nil {
		text += fmt.Sprintf(", %.1f GiB", mib/1024)
	}
	user := "unprivileged"
	if os.Geteuid() == 0 {
		user = "as root"
	}
	return fmt.Sprintf("%s; %s/%s, %s, %s", text, runtime.GOOS, runtime.GOARCH, runtime.Version(), user)
}
