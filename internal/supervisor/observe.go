package supervisor

import (
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/name"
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
	return Observation{State: lifecycle.State{Config: s.configFor(r), Facts: facts}, Input: lifecycle.Input{Now: time.Now()}}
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
		l := i.launch
		i.mu.Unlock()
		if l != nil {
			l.flushOutput()
		}
	}
}
