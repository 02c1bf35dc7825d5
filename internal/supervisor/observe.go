package supervisor

import (
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/schedule"
)

// Observation is an instance at one moment.
type Observation struct {
	State lifecycle.State
	Input lifecycle.Input
}

// Observe returns an instance's state. It does not make a sleeper live.
func (s *Supervisor) Observe(r catalog.Resolved) Observation {
	s.mu.RLock()
	i, facts := s.live[r.ID], s.resting[r.ID]
	s.mu.RUnlock()
	if i != nil {
		return i.observe()
	}
	return Observation{State: lifecycle.State{Config: s.configFor(r), Facts: facts}, Input: s.inputFor(r)}
}

// inputFor returns the time, and what the clock has in store for an instance.
func (s *Supervisor) inputFor(r catalog.Resolved) lifecycle.Input {
	in := lifecycle.Input{Timers: s.cfg.Timers.Earliest(r.ID), Now: time.Now()}
	if from, until := schedule.Warm(r.Release.Manifest.Sleep.Warm, in.Now); !from.After(in.Now) {
		in.Timers.WarmUntil = until
	}
	return in
}

func (i *instance) observe() Observation {
	i.mu.Lock()
	defer i.mu.Unlock()
	return Observation{State: i.state, Input: i.input()}
}

// FlushOutput moves what an instance has printed so far to its log.
func (s *Supervisor) FlushOutput(id name.ID) {
	if i := s.lookup(id); i != nil {
		i.mu.Lock()
		var all []*process
		if i.launch != nil {
			all = append(all, i.launch.process)
		}
		for _, side := range i.sides {
			all = append(all, side.process)
		}
		i.mu.Unlock()
		for _, p := range all {
			p.flushOutput()
		}
	}
}
