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
	counting sync.Mutex         // guards passed; stays locked while the process dies
	passed   = map[string]int{} // how often a point was reached, by the file's content at the time
)

// Reach kills the process if the file that TORPOR_CRASH_FILE names asks for that. For example, if the file
// contains "2 before a spawn", the process dies the second time from then on that it reaches the point "before
// a spawn". Reach removes the file first, which tells the test that the crash was deliberate.
func Reach(point string) {
	counting.Lock()
	defer counting.Unlock()
	file := os.Getenv("TORPOR_CRASH_FILE")
	text, _ := os.ReadFile(file) // With no file, nothing is armed.
	request := string(text)
	times, armed := strings.CutSuffix(request, " "+point)
	if !armed {
		return
	}
	if passed[request]++; strconv.Itoa(passed[request]) == times {
		_ = os.Remove(file) // If the file stays, the test reports a node that died for no reason.
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
