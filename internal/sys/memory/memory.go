// Package memory reads the machine's memory use, pages processes out, and
// returns the node's unused memory to the system.
package memory

import (
	"fmt"
	"os"
	"strings"
)

const (
	// The machine is short of memory if less than 1/shortShare of it is available.
	shortShare = 20
	// The machine is also short if tasks have waited for memory for shortStall percent of
	// the last ten seconds, and less than 1/lowShare is available. With more available,
	// the tasks are waiting because of some cgroup's limit.
	shortStall, lowShare = 10, 4
)

// Machine is the machine's memory at one moment. Unknown values are zero, and all are unknown except on Linux.
type Machine struct {
	Total, Available, FreeSwap int64   // in bytes
	Stall                      float64 // in percent
}

// Read returns the machine's memory now.
func Read() Machine {
	info, _ := os.ReadFile("/proc/meminfo") // If a file is missing, its values stay unknown.
	pressure, _ := os.ReadFile("/proc/pressure/memory")
	return Parse(string(info), string(pressure))
}

// Parse reads the contents of /proc/meminfo and /proc/pressure/memory.
func Parse(info, pressure string) (m Machine) {
	for field, bytes := range map[string]*int64{"MemTotal:": &m.Total, "MemAvailable:": &m.Available, "SwapFree:": &m.FreeSwap} {
		_, rest, _ := strings.Cut(info, field)
		_, _ = fmt.Sscan(rest, bytes)
		*bytes <<= 10
	}
	_, _ = fmt.Sscanf(pressure, "some avg10=%f", &m.Stall)
	return m
}

// IsShort reports whether the machine is under pressure for memory.
func (m Machine) IsShort() bool {
	return m.Available < m.Total/shortShare || m.Stall >= shortStall && m.Available < m.Total/lowShare
}
