package launcher

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
)

// frozenFor says why a launch is frozen. It runs again only when neither reason is left.
type frozenFor struct {
	mu        sync.Mutex // guards the rest, and is held while the launch is frozen or thawed
	nap, copy bool
}

// freeze sets one of the reasons for being frozen, and freezes the launch.
func (p *launch) freeze(reason *bool) error {
	p.frozenFor.mu.Lock()
	defer p.frozenFor.mu.Unlock()
	*reason = true
	return p.running.Freeze()
}

// unfreeze clears one of the reasons for being frozen, and thaws the launch if no reason is left.
func (p *launch) unfreeze(reason *bool) error {
	p.frozenFor.mu.Lock()
	defer p.frozenFor.mu.Unlock()
	*reason = false
	if p.frozenFor.nap || p.frozenFor.copy {
		return nil
	}
	return p.running.Thaw()
}

// isPaused reports whether the launch is frozen for a copy of its data.
func (p *launch) isPaused() bool {
	p.frozenFor.mu.Lock()
	defer p.frozenFor.mu.Unlock()
	return p.frozenFor.copy
}

// register lets [Launcher.Pause] and measurements find a launch that has spawned, until unregister is called.
func (l *Launcher) register(p *launch) (unregister func()) {
	id := p.Resolved.ID
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running[id] == nil {
		l.running[id] = make(map[*launch]bool)
	}
	l.running[id][p] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.running[id], p)
		if len(l.running[id]) == 0 {
			delete(l.running, id)
		}
	}
}

// launchesOf returns an instance's launches that have spawned.
func (l *Launcher) launchesOf(instance name.ID) []*launch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.running[instance]))
}

// Pause freezes every launch of an instance until resume is called, so that a copy of the data is consistent.
// Requests wait in the launches' sockets meanwhile. Calls for one instance must not overlap.
func (l *Launcher) Pause(instance name.ID) (resume func(), err error) {
	launches := l.launchesOf(instance)
	resume = func() {
		for _, p := range launches {
			if p.unfreeze(&p.frozenFor.copy) != nil {
				p.thaw(&p.frozenFor.copy)
			}
		}
	}
	for _, p := range launches {
		err = errors.Join(err, p.freeze(&p.frozenFor.copy))
	}
	if err != nil {
		resume()
		return nil, err
	}
	return resume, nil
}
