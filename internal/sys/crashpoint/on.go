//go:build crashpoints

package crashpoint

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

var (
	counting sync.Mutex         // guards passed, and is never released by a crash
	passed   = map[string]int{} // by what the file held at the time
)

// Reach kills the process if the file that TORPOR_CRASH_FILE names says so: with
// "2 before a spawn" in it, the second time from then on that the node comes to
// that point. It removes the file first, which tells the test that it did.
func Reach(point string) {
	counting.Lock()
	defer counting.Unlock()
	file := os.Getenv("TORPOR_CRASH_FILE")
	text, _ := os.ReadFile(file) // With no file, nothing is armed.
	order := string(text)
	times, armed := strings.CutSuffix(order, " "+point)
	if !armed {
		return
	}
	if passed[order]++; strconv.Itoa(passed[order]) == times {
		_ = os.Remove(file) // If it stays, the test finds a node that died for no reason.
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
