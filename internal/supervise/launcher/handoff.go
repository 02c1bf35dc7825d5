package launcher

import (
	"context"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Predecessor is the old node process in an upgrade, while it finishes its requests and its stops.
type Predecessor interface {
	// Stopping reports whether the predecessor had begun to stop a launch.
	Stopping(launch name.ID) bool
	// AwaitDone returns once the predecessor has finished its stops of the given
	// launches and its requests to them, or ctx has ended.
	AwaitDone(ctx context.Context, launches ...name.ID)
}

// Detach stops supervising every launch and leaves it running, for a successor to adopt.
//
// It calls snapshot at a moment when every launch whose record has been removed has also
// reported its end. It returns once every spawn in progress has finished and nothing more is
// being done to any launch, except for the stops that had already begun.
func (l *Launcher) Detach(snapshot func()) {
	l.detaching.Lock()
	snapshot()
	l.detach()
	l.detaching.Unlock()
	l.work.Wait()
}

// whileAttached runs do, unless the launcher has been detached.
func (l *Launcher) whileAttached(do func()) {
	l.detaching.RLock()
	defer l.detaching.RUnlock()
	if l.attached.Err() == nil {
		do()
	}
}

// Stopping returns the launches that have been signalled, and are not yet gone.
func (l *Launcher) Stopping() []name.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.stopping))
}

func (l *Launcher) noteStopping(id name.ID, stopping bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopping[id] = true
	if !stopping {
		delete(l.stopping, id)
	}
}
