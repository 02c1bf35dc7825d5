package launcher

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// freezer freezes and thaws a launch. A launch is frozen for a nap (nap.go, hibernate.go), for a copy of its data
// (pause.go), or for both, and runs again only when neither reason is left.
type freezer struct {
	launch    *launch
	beforeNap func()                // may be nil
	rehearse  func(context.Context) // makes one readiness check; nil unless the launch is a server

	latest     atomic.Pointer[spell] // nil before the first nap
	isPagedOut atomic.Bool           // some of the launch's memory may be in swap
	rehearsal  atomic.Int32
	checked    chan struct{} // closed once the rehearsal's checks have ended; only a spell that is being entered may use it
	telling    sync.Mutex    // held while the dependencies are told of the launch's rest, so that an ended spell cannot have the last word

	mu      sync.Mutex // guards the rest, and is held during each call to freeze or thaw the launch
	forNap  bool
	forCopy bool
}

// The values of [freezer.rehearsal]. A launch rehearses at most once; see [freezer.learnFromChecks].
const (
	unrehearsed = iota
	rehearsalDue
	rehearsed
)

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
