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
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running.add(p.Resolved.ID, p)
	for _, lender := range p.lenders {
		l.borrowing.add(lender.ID, p)
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.running.remove(p.Resolved.ID, p)
		for _, lender := range p.lenders {
			l.borrowing.remove(lender.ID, p)
		}
	}
}

// launchSets has a set of launches for each of some instances.
type launchSets map[name.ID]map[*launch]bool

func (sets launchSets) add(instance name.ID, p *launch) {
	if sets[instance] == nil {
		sets[instance] = make(map[*launch]bool)
	}
	sets[instance][p] = true
}

func (sets launchSets) remove(instance name.ID, p *launch) {
	delete(sets[instance], p)
	if len(sets[instance]) == 0 {
		delete(sets, instance)
	}
}

// launchesOf returns an instance's launches that have spawned.
func (l *Launcher) launchesOf(instance name.ID) []*launch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.running[instance]))
}

// usersOf returns the launches that may write to an instance's data: its own, and those of the services that mount it.
func (l *Launcher) usersOf(instance name.ID) []*launch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(l.running[instance])), maps.Keys(l.borrowing[instance]))
}

// Pause freezes every launch that uses an instance's data until resume is called, so that a copy of the data is consistent.
// Requests wait in the launches' sockets meanwhile. Calls for one instance must not overlap.
func (l *Launcher) Pause(instance name.ID) (resume func(), err error) {
	launches := l.usersOf(instance)
	unlock := func() {}
	if n := slices.IndexFunc(launches, func(p *launch) bool { return p.manifest().IsService() }); n >= 0 {
		// A service may write to several instances' data, and the end of one pause would thaw it in the middle of another.
		unlock = l.projectPauses.Lock(l.cfg.Needs.ProjectID(launches[n].Resolved))
	}
	resume = func() {
		defer unlock()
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
	for _, p := range l.usersOf(instance) {
		if mapper, ok := p.running.(runner.Mapper); ok {
			all = append(all, mapper.Mappings()...)
		}
	}
	return all
}
