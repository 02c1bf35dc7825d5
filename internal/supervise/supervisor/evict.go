package supervisor

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Resident is an instance whose server is in memory.
type Resident struct {
	Instance name.Instance
	// Leaving means that the instance is already on its way to sleep. Evictable
	// means that it could be put to sleep now.
	Leaving, Evictable bool
	Pinned             bool // Pinned means that the instance never sleeps.
	ReadyAt, IdleSince time.Time
}

// Residents returns the instances whose servers have been ready.
func (s *Supervisor) Residents() (all []Resident) {
	for _, i := range s.liveInstances("") {
		o := i.observe()
		state, in := o.State, o.Input
		if !state.Launch.ReadyAt.IsZero() {
			all = append(all, Resident{
				Instance: i.name, Leaving: state.IsYielding(in) || state.Launch.Stage == lifecycle.Proving || state.Phase() == lifecycle.PhaseStopping,
				Evictable: state.Evictable(in), Pinned: state.Plan().NeverSleep || state.Config.AutosleepOff,
				ReadyAt: state.Launch.ReadyAt, IdleSince: state.IdleSince(in),
			})
		}
	}
	return all
}

// Evict asks an instance to sleep early, if it is still evictable. It does not wait.
func (s *Supervisor) Evict(n name.Instance) {
	if r, ok := s.cfg.Catalog.Resolve(n); ok {
		if i := s.lookup(r.ID); i != nil {
			i.send(lifecycle.Evicted{})
		}
	}
}
