package process

import (
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

const (
	// oomSearchDelay keeps the search for a launch's processes from competing with its start.
	oomSearchDelay = 100 * time.Millisecond
	// maxOOMRounds bounds the repeats of the search, which catch processes that were forked during it.
	maxOOMRounds = 10
)

// offerAllToOOMKiller raises the OOM score of every process of the launch. That covers the processes that the
// leader forked before its own score was raised, and those of an adopted launch. Later processes inherit the
// score.
func (l *launch) offerAllToOOMKiller() {
	marked := make(map[int]bool)
	for range maxOOMRounds {
		pids, _ := l.Members() // A launch that is ending may have no members.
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
