package process

import (
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

const (
	// oomSearchDelay keeps the search for a launch's processes from competing with its start.
	oomSearchDelay = 100 * time.Millisecond
	// maxOOMRounds bounds the search for those that were forked while it went on.
	maxOOMRounds = 10
)

// offerAllToOOMKiller marks the processes that the leader forked before it was marked itself, or all
// those of an adopted launch. Any that is forked from a marked one inherits the mark.
func (l *launch) offerAllToOOMKiller() {
	marked := make(map[int]bool)
	for range maxOOMRounds {
		pids, _ := l.members() // A launch that is ending may have none.
		before := len(marked)
		for _, pid := range pids {
			if !marked[pid] {
				marked[pid] = true
				runner.OfferToOOMKiller(pid)
			}
		}
		if len(marked) == before {
			return
		}
	}
}
