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
	// maxReloadPause is in seconds. It keeps a page from missing a start that somebody else has caused.
	maxReloadPause = 10
	// A run of failures is over once no browser has asked for reloadMemory.
	reloadMemory = 30 * time.Second
	maxRuns      = 10_000
)

// keepTrying makes the page that says that a wake has failed reload by itself. The
// reload wakes the instance again, as soon as the instance's own backoff allows.
func (s *Server) keepTrying(r *request, own *answer) *answer {
	failed := own.reason == string(gate.WakeFailed) || own.reason == string(gate.WakeTimeout)
	if !failed && own != &waking || !isNavigation(r.Request) {
		return own
	}
	now := time.Now()
	if !failed {
		s.failedWakes.extend(r.instance, now.Add(-r.hold()), now)
		return own
	}
	if !s.failedWakes.add(r.instance, now.Add(-r.hold()), now) {
		return own
	}
	again := *own
	again.reloadAfter = min(own.retryAfter, maxReloadPause)
	again.text += " It will be tried again, and the page will load by itself."
	return &again
}

// failedWakes has the instances whose wakes are failing while browsers wait. The zero value has none.
type failedWakes struct {
	mu   sync.Mutex // guards runs
	runs map[name.Instance]run
}

// run is the time from a first failure to the latest answer that a browser has had since.
type run struct{ first, latest time.Time }

func (r run) isOver(at time.Time) bool { return at.Sub(r.latest) > reloadMemory }

// add notes that a browser which came at asked has met a failure. It reports whether the browser should try again.
func (f *failedWakes) add(instance name.Instance, asked, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	r, known := f.runs[instance]
	if !known && !f.makeRoom(now) {
		return false
	}
	if !known || r.isOver(asked) {
		r.first = now
	}
	r.latest = now
	f.runs[instance] = r
	return now.Sub(r.first) < reloadFor
}

// extend notes that a browser has had the waking page, so that a slow start does not end a run.
func (f *failedWakes) extend(instance name.Instance, asked, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r, known := f.runs[instance]; known && !r.isOver(asked) {
		f.runs[instance] = run{first: r.first, latest: now}
	}
}

// makeRoom reports whether there is room for another run. It needs f.mu held.
func (f *failedWakes) makeRoom(now time.Time) bool {
	if f.runs == nil {
		f.runs = make(map[name.Instance]run)
	}
	if len(f.runs) == maxRuns {
		maps.DeleteFunc(f.runs, func(_ name.Instance, r run) bool { return r.isOver(now) })
	}
	return len(f.runs) < maxRuns
}
