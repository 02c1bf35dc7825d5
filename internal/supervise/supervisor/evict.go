package supervisor

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// maxStopTurns is how many hibernators may be stopping at once.
const maxStopTurns = 4

// Resident is an instance whose server has been ready, and is not gone.
type Resident struct {
	Instance name.Instance
	// Leaving means that the instance is already on its way to sleep, and PagingOut on its way to hibernating. Evictable
	// means that it could be put to sleep now, and CanHibernate that it could hibernate now.
	Leaving, PagingOut, Evictable, CanHibernate bool
	Hibernating                                 bool
	Pinned                                      bool // Pinned means that the instance neither sleeps nor hibernates.
	ReadyAt, IdleSince                          time.Time
}

// Residents returns the instances whose servers have been ready.
func (s *Supervisor) Residents() (all []Resident) {
	for _, i := range s.liveInstances("") {
		o := i.observe()
		state, in := o.State, o.Input
		if r, exists := s.cfg.Catalog.Resolve(i.name); !state.Launch.ReadyAt.IsZero() && (!exists || !r.Release.Manifest.IsProject()) {
			all = append(all, s.withProject(Resident{
				Instance: i.name, PagingOut: state.IsPagingOut(in),
				Leaving:   state.IsYielding(in) || state.Launch.Stage == lifecycle.Proving || state.Phase() == lifecycle.PhaseStopping,
				Evictable: state.Evictable(in), CanHibernate: state.CanHibernateNow(in), Hibernating: state.Hibernation().IsPagedOut,
				Pinned:  state.Plan().NeverSleep && (state.Plan().Hibernate == 0 || state.Hibernation().Obstacle != "") || state.Config.AutosleepOff,
				ReadyAt: state.Launch.ReadyAt, IdleSince: state.IdleSince(in),
			}))
		}
	}
	return all
}

// Evict asks an instance to sleep early, if it is still evictable. It does not wait.
func (s *Supervisor) Evict(n name.Instance) {
	if project, isAwake := s.awakeProjectOf(n); isAwake {
		n = project.Name
	}
	s.sendIfLive(n, lifecycle.Evicted{})
}

// withProject judges a service by its project while that is awake, since the two sleep together.
func (s *Supervisor) withProject(service Resident) Resident {
	project, isAwake := s.awakeProjectOf(service.Instance)
	if !isAwake {
		return service
	}
	o := s.Observe(project)
	service.Evictable = !service.Pinned && o.State.Evictable(o.Input)
	service.Leaving = service.Leaving || o.State.IsYielding(o.Input)
	for _, sibling := range s.cfg.Catalog.Services(project) {
		if visited := s.Observe(sibling).Input.Traffic.LastVisit; visited.After(service.IdleSince) {
			service.IdleSince = visited
		}
	}
	return service
}

func (s *Supervisor) awakeProjectOf(n name.Instance) (catalog.Resolved, bool) {
	r, exists := s.cfg.Catalog.Resolve(n)
	if !exists {
		return r, false
	}
	project, exists := s.projectOf(r)
	return project, exists && s.isOpen(project)
}

// Hibernate asks an instance to hibernate early, if it still can. It does not wait.
func (s *Supervisor) Hibernate(n name.Instance) { s.sendIfLive(n, lifecycle.Crowded{}) }

func (s *Supervisor) sendIfLive(n name.Instance, event lifecycle.Event) {
	if r, ok := s.cfg.Catalog.Resolve(n); ok {
		if i := s.lookup(r.ID); i != nil {
			i.send(event)
		}
	}
}

// takeStopTurn is [lifecycle.Input.TakeStopTurn]. The caller holds i.mu.
func (i *instance) takeStopTurn() bool {
	if !i.hasStopTurn {
		select {
		case i.sup.stopTurns <- struct{}{}:
			i.hasStopTurn = true
		default:
		}
	}
	return i.hasStopTurn
}

// freeStopTurn gives back a turn that the instance no longer uses. The caller holds i.mu.
func (i *instance) freeStopTurn(in lifecycle.Input) {
	if i.hasStopTurn && !i.state.HasStopTurn(in) {
		i.hasStopTurn = false
		<-i.sup.stopTurns
	}
}
