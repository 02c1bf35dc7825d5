// Package memory reads how the machine's memory stands, pages processes out, and gives back the node's own.
package memory

import (
	"fmt"
	"os"
	"strings"
)

const (
	// The machine is short of memory if less than this share of it is available,
	shortShare = 20
	// or if tasks have waited for memory for this percentage of the last ten seconds, with less than lowShare
	// available. With more, it is some cgroup's own limit that they wait for.
	shortStall, lowShare = 10, 4
)

// Machine is the machine's memory at one moment. What is not known is zero, as it all is but on Linux.
type Machine struct {
	Total, Available, FreeSwap int64   // in bytes
	Stall                      float64 // in percent
}

// Read returns how it stands now.
func Read() Machine {
	info, _ := os.ReadFile("/proc/meminfo") // Without these, nothing is known.
	pressure, _ := os.ReadFile("/proc/pressure/memory")
	return Parse(string(info), string(pressure))
}

// Parse reads the kernel's two files.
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
