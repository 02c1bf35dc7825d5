package runner

import (
	"os"
	"strconv"
)

// OOMScore is added to the score by which Linux chooses a process to kill when memory
// runs out. It weighs as much as all of the machine's memory. So any app's process is
// killed before the node, and the largest is killed first.
const OOMScore = 1000

// OfferToOOMKiller gives a process [OOMScore]. It does nothing if the process has ended, or the system has no such score.
func OfferToOOMKiller(pid int) {
	if f, err := os.OpenFile("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", os.O_WRONLY, 0); err == nil {
		_, _ = f.WriteString(strconv.Itoa(OOMScore))
		_ = f.Close()
	}
}
