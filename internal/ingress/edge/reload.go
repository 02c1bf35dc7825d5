package edge

import (
	"maps"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
)

const (
	// reloadFor is how long browsers go on retrying an instance whose wakes keep failing.
	reloadFor = 5 * time.Minute
	// maxReloadPause, in seconds, keeps a page from missing a start that somebody else has caused.
	maxReloadPause = 10
	// A streak of failures ends once no browser has asked for reloadMemory.
	reloadMemory = 30 * time.Second
	maxStreaks   = 10_000
)

// keepTrying makes the page for a failed wake reload by itself, for up to reloadFor. The
// reload wakes the instance again, as soon as the instance's backoff allows.
func (s *Server) keepTrying(r *request, own *answer) *answer {
	failed := own.reason == string(gate.WakeFailed) || own.reason == string(gate.WakeTimeout) || own.reason == string(gate.NoEtcd)
	if !failed && own != &waking || !isNavigation(r.Request) {
		return own
	}
	now := time.Now()
	if !failed {
		s.failedWakes.extend(r.instance, now.Add(-r.waited()), now)
		return own
	}
	if !s.failedWakes.add(r.instance, now.Add(-r.waited()), now) {
		return own
	}
	again := *own
	again.reloadAfter = min(own.retryAfter, maxReloadPause)
	again.text += " It will be tried again, and the page will load by itself."
	return &again
}

// failedWakes tracks the instances whose wakes are failing while browsers wait. The zero value is ready.
type failedWakes struct {
	mu      sync.Mutex // guards streaks
	streaks map[name.Instance]streak
}

// streak is the time from a first failed wake to the latest answer that a browser has had since.
type streak struct{ first, latest time.Time }

func (r streak) isOver(at time.Time) bool { return at.Sub(r.latest) > reloadMemory }

// add notes that a request which began to wait at asked has met a failed wake.
// It reports whether the browser should try again.
func (f *failedWakes) add(instance name.Instance, asked, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	r, known := f.streaks[instance]
	if !known && !f.makeRoom(now) {
		return false
	}
	if !known || r.isOver(asked) {
		r.first = now
	}
	r.latest = now
	f.streaks[instance] = r
	return now.Sub(r.first) < reloadFor
}

// extend notes that a browser has been shown the waking page, so that a slow start does not end a streak.
func (f *failedWakes) extend(instance name.Instance, asked, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r, known := f.streaks[instance]; known && !r.isOver(asked) {
		f.streaks[instance] = streak{first: r.first, latest: now}
	}
}

// makeRoom drops ended streaks if the map is full, and reports whether there is
// room for another. The caller holds f.mu.
func (f *failedWakes) makeRoom(now time.Time) bool {
	if f.streaks == nil {
		f.streaks = make(map[name.Instance]streak)
	}
	if len(f.streaks) == maxStreaks {
		maps.DeleteFunc(f.streaks, func(_ name.Instance, r streak) bool { return r.isOver(now) })
	}
	return len(f.streaks) < maxStreaks
}
