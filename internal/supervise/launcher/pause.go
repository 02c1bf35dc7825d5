package launcher

import (
	"errors"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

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
			if p.freezer.unfreeze(&p.freezer.forCopy) != nil {
				p.freezer.thaw(&p.freezer.forCopy)
			}
		}
	}
	for _, p := range launches {
		err = errors.Join(err, p.freezer.freeze(&p.freezer.forCopy))
	}
	if err != nil {
		resume()
		return nil, err
	}
	return resume, nil
}

// Mappings returns the files that an instance's launches can write through memory.
func (l *Launcher) Mappings(instance name.ID) (all []runner.Mapping) {
	for _, p := range l.launchesOf(instance) {
		if mapper, ok := p.running.(runner.Mapper); ok {
			all = append(all, mapper.Mappings()...)
		}
	}
	return all
}
