package launcher

import (
	"sync"
	"sync/atomic"
	"time"
)

// freezer freezes and thaws a launch. A launch is frozen for a nap (nap.go), for a copy of its data
// (pause.go), or for both, and runs again only when neither reason is left.
type freezer struct {
	launch    *launch
	beforeNap func() // may be nil
	// latestNap is nil before the first nap. Each nap begins only once the one before it has thawed.
	latestNap atomic.Pointer[nap]

	mu      sync.Mutex // guards the rest, and is held during each call to freeze or thaw the launch
	forNap  bool
	forCopy bool
}

// freeze sets one of the reasons for being frozen, and freezes the launch.
func (f *freezer) freeze(reason *bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	*reason = true
	return f.launch.running.Freeze()
}

// unfreeze clears one of the reasons for being frozen, and thaws the launch if no reason is left.
func (f *freezer) unfreeze(reason *bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	*reason = false
	if f.forNap || f.forCopy {
		return nil
	}
	return f.launch.running.Thaw()
}

// isPaused reports whether the launch is frozen for a copy of its data.
func (f *freezer) isPaused() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.forCopy
}

// thaw clears one reason for being frozen. It retries until that succeeds or the launch is no longer wanted.
func (f *freezer) thaw(reason *bool) {
	for f.launch.wanted.Err() == nil {
		err := f.unfreeze(reason)
		if err == nil {
			return
		}
		f.launch.cfg.Log.Error("a launch will not thaw; its requests wait", "instance", f.launch.Label.Instance, "error", err)
		select {
		case <-f.launch.wanted.Done():
		case <-time.After(stopRetry):
		}
	}
}
