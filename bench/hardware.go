package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
)

// hardware describes the machine, and says whether the benchmark runs as root.
// Under root, a node does more work to confine each launch.
func hardware() string {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // A missing file only leaves out some of the description.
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
