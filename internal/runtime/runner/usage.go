package runner

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

// Work has a launch's running totals. Only the difference between two readings is meaningful.
type Work struct {
	CPU time.Duration
	IO  int64 // bytes read from a disk, or written anywhere
}

// Gauge is a [Launch] that can say cheaply how much work it has done.
type Gauge interface {
	Work() (Work, error)
	// IsBusy reports whether one of the launch's threads is running at this moment, or is waiting
	// for a core or for the disk. It is false if that cannot be seen.
	IsBusy() bool
}

// Timed is a [Launch] that knows all the processor time that it has used, even once its processes have ended.
type Timed interface {
	TotalCPU() (time.Duration, error)
}

// Lister is a [Launch] that can say where it takes TCP connections.
type Lister interface {
	Listeners() ([]netip.AddrPort, error)
}

// UsageOf returns Linux's counters for one process. The CPU time includes the
// children that the process has reaped.
func UsageOf(pid int) (Usage, error) {
	const firstTime, lastTime, resident = 11, 14, 21 // counted from after the name
	const tick = 10 * time.Millisecond               // on every architecture that Go runs on
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := StatFields(string(stat))
	if err != nil || len(fields) <= resident {
		return Usage{}, errors.Join(err, fmt.Errorf("process %d has no status line", pid))
	}
	pages, err := strconv.ParseInt(fields[resident], 10, 64)
	used := Usage{Memory: pages * int64(os.Getpagesize())}
	for _, field := range fields[firstTime : lastTime+1] {
		ticks, failure := strconv.ParseInt(field, 10, 64)
		used.CPU, err = used.CPU+time.Duration(ticks)*tick, errors.Join(err, failure)
	}
	return used, err
}

// Charged returns u with the memory that an account is charged for, less the files that it has not used lately.
// Unlike a sum over processes, that counts shared pages once, and counts what the kernel holds for them.
func (u Usage) Charged(account cgroup.Account) Usage {
	if account.Group != "" {
		charge := account.Charge()
		u.Memory, u.Swapped = max(charge.Total-charge.IdleFiles, 1), charge.Swapped
	}
	return u
}

// WorkOf adds up Linux's counters for the given processes and the children that they have reaped. A
// process that cannot be read, perhaps because it has just ended, adds nothing.
func WorkOf(pids []int) (total Work) {
	for _, pid := range pids {
		if used, err := UsageOf(pid); err == nil {
			total.CPU += used.CPU
		}
		counters, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
		for line := range strings.Lines(string(counters)) {
			// Use wchar, because write_bytes counts a whole folio, which can be 2 MiB, for
			// each small write that is synced.
			if counter, value, _ := strings.Cut(strings.TrimSpace(line), ": "); counter == "read_bytes" || counter == "wchar" {
				size, _ := strconv.ParseInt(value, 10, 64)
				total.IO += size
			}
		}
	}
	return total
}

// AnyIsBusy reports whether any thread of the processes is runnable or waiting for the disk.
func AnyIsBusy(pids []int) bool {
	const runnable, inDiskWait = "R", "D"
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // Glob fails only for a malformed pattern.
		for _, thread := range threads {
			stat, _ := os.ReadFile(thread) // The thread may have ended.
			fields := StatFields(string(stat))
			if len(fields) > 0 && (fields[0] == runnable || fields[0] == inDiskWait) {
				return true
			}
		}
	}
	return false
}

// StatFields splits the stat file of a process or a thread, and returns the fields that follow its name.
// The process chose that name, so it may have spaces and parentheses in it.
func StatFields(stat string) []string {
	return strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
}
