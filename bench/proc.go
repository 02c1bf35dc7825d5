package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// ticksPerSecond is the unit of CPU times in /proc, whatever the kernel's own clock.
const ticksPerSecond = 100

// cpuSeconds returns the CPU time that a process has used, without its children's.
func cpuSeconds(pid int) (float64, error) { return readProc(pid, "stat", parseCPUSeconds) }

// children returns the processes that a process has started. With no /proc it finds none.
func children(parent int) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // It may have exited.
			if field(string(status), "PPid") == strconv.Itoa(parent) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// anonymousMiB returns a process's resident memory that no file backs.
func anonymousMiB(pid int) (float64, error) {
	return readProc(pid, "status", func(text string) (float64, error) { return parseMiB(text, "RssAnon") })
}

// readProc reads a figure from one of a process's files. With no /proc it is NaN.
func readProc(pid int, file string, parse func(string) (float64, error)) (float64, error) {
	if runtime.GOOS != "linux" {
		return math.NaN(), nil
	}
	path := fmt.Sprintf("/proc/%d/%s", pid, file)
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	value, err := parse(string(text))
	if err != nil {
		return 0, fmt.Errorf("parse %s: %w", path, err)
	}
	return value, nil
}

func parseCPUSeconds(stat string) (float64, error) {
	// Count from the end of the program's name, which may hold any character.
	const user, system = 11, 12
	fields := runner.StatFields(stat)
	if len(fields) <= system {
		return 0, fmt.Errorf("%q has too few fields", stat)
	}
	var userTicks, systemTicks float64
	_, err := fmt.Sscan(fields[user]+" "+fields[system], &userTicks, &systemTicks)
	return (userTicks + systemTicks) / ticksPerSecond, err
}

// parseMiB reads a line such as "RssAnon: 2048 kB".
func parseMiB(text, key string) (float64, error) {
	var kib float64
	if _, err := fmt.Sscanf(field(text, key), "%f kB", &kib); err != nil {
		return 0, fmt.Errorf("%s: %w", key, err)
	}
	return kib / 1024, nil
}

// field returns the value on the first "key: value" line, or "" if there is none.
func field(text, key string) string {
	for line := range strings.Lines(text) {
		if k, value, _ := strings.Cut(line, ":"); strings.TrimSpace(k) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
