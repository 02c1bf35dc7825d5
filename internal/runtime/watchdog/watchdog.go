// Package watchdog keeps servers from taking a freeze for a hang.
//
// Some servers have a parent process that kills any worker whose last heartbeat is too old. After a long
// freeze, every heartbeat is. uWSGI and PHP-FPM time only requests in flight, and a frozen launch has none.
package watchdog

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// pumaLimit is how long a Puma cluster may stay frozen. Its workers report every 5 s, and its
// worker_timeout is 60 s by default, so this also allows for a timeout of 30 s.
const pumaLimit = 20 * time.Second

// Limit returns how long the processes can stay frozen without losing a worker, or zero if there is no limit.
// Puma keeps its heartbeats in its own memory, so its workers must be let run in time to send new ones.
func Limit(pids []int) time.Duration {
	isPumaWorker := func(pid int) bool {
		title, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // The process may have ended.
		return strings.HasPrefix(string(title), "puma: cluster worker")
	}
	if len(pids) > 1 && slices.ContainsFunc(pids, isPumaWorker) {
		return pumaLimit
	}
	return 0
}

// Discount moves the heartbeats of frozen processes forward by the time for which they have been frozen.
// Call it just before the thaw. A worker that hangs is still killed, after its usual time awake.
//
// A gunicorn worker's heartbeat is the time of a deleted file that its parent has open. Older versions read
// when the file was changed. Newer versions read when it was modified, which they set from a monotonic clock.
func Discount(pids []int, frozenFor time.Duration) {
	for _, pid := range pids {
		if children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid)); err == nil && len(children) == 0 {
			continue // A process with no workers may have thousands of files open.
		}
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // Glob fails only for a malformed pattern.
		for _, file := range files {
			if !isHeartbeat(file) {
				continue
			}
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 0 {
				_ = os.Chtimes(file, time.Time{}, info.ModTime().Add(frozenFor)) // If this fails, gunicorn replaces the worker.
			}
		}
	}
}

func isHeartbeat(file string) bool {
	target, _ := os.Readlink(file)
	return strings.HasPrefix(filepath.Base(target), "wgunicorn-")
}
