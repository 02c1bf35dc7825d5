// Package memory reads the machine's memory use, moves other processes' pages to and from swap
// (process_linux.go), and returns the node's unused memory to the system (own.go).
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
	// Swap is short if less than 1/shortSwapShare of it is free.
	shortSwapShare = 10
)

// Machine is the machine's memory at one moment. Unknown values are zero, and all are unknown except on Linux.
type Machine struct {
	Total, Available int64   // in bytes
	Swap, FreeSwap   int64   // in bytes
	Stall            float64 // in percent
}

// Read returns the machine's memory now.
func Read() Machine {
	info, _ := os.ReadFile("/proc/meminfo") // If a file is missing, its values stay unknown.
	pressure, _ := os.ReadFile("/proc/pressure/memory")
	return Parse(string(info), string(pressure))
}

// Parse reads the contents of /proc/meminfo and /proc/pressure/memory.
func Parse(info, pressure string) (m Machine) {
	m.Total, m.Available = kibibytesAfter(info, "MemTotal:"), kibibytesAfter(info, "MemAvailable:")
	m.Swap, m.FreeSwap = kibibytesAfter(info, "SwapTotal:"), kibibytesAfter(info, "SwapFree:")
	_, _ = fmt.Sscanf(pressure, "some avg10=%f", &m.Stall)
	return m
}

// kibibytesAfter returns, in bytes, the value of a field in one of the kernel's tables. It is zero if the field is missing.
func kibibytesAfter(table, field string) (bytes int64) {
	_, rest, _ := strings.Cut(table, field)
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

// IsShort reports whether the machine is under pressure for memory.
func (m Machine) IsShort() bool {
	return m.Available < m.Total/shortShare || m.Stall >= shortStall && m.Available < m.Total/lowShare
}

// IsSwapShort reports whether the machine has swap, and has nearly used it up.
func (m Machine) IsSwapShort() bool { return m.SwapShortfall() > 0 }

// SwapShortfall returns how many bytes must leave swap for it not to be short. It is zero or less if swap is not.
func (m Machine) SwapShortfall() int64 { return m.Swap/shortSwapShare - m.FreeSwap }
