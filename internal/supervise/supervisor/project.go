package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// This file makes a project and its services act as one. A project's lock comes before its services' locks.

const (
	// maxServiceWait is how long after a service began to start, or to swap, visitors to its project still wait for it.
	maxServiceWait = 30 * time.Second
	// maxSiblingDrain is how long a service that is to stop waits for the requests to the other services, which may be using it.
	maxSiblingDrain = 2 * time.Second
	siblingPoll     = 5 * time.Millisecond
)

// projectOf returns the project that an instance is, or is a service of.
func (s *Supervisor) projectOf(r catalog.Resolved) (catalog.Resolved, bool) {
	project, exists := s.cfg.Catalog.ProjectOf(r)
	if exists {
		_, exists = s.cfg.Catalog.Resolve(project.Name) // It may have moved to another node.
	}
	return project, exists
}

// serviceReasons returns what a project's services have to keep it awake. It returns nil for any other instance.
func (s *Supervisor) serviceReasons(project catalog.Resolved) (reasons []lifecycle.ServiceReason) {
	for _, service := range s.cfg.Catalog.Services(project) {
		if i := s.lookup(service.ID); i != nil {
			o := i.observe()
			reasons = append(reasons, o.State.ReasonsForProject(o.Input)...)
		}
	}
	return reasons
}

// noteComing records since when visitors to the instance's project have had to wait for it. The caller holds i.mu.
func (i *instance) noteComing() {
	if !i.state.Plan().IsService || !i.state.IsComing() {
		i.comingSince.Store(nil)
	} else if i.comingSince.Load() == nil {
		i.comingSince.Store(new(time.Now()))
	}
}

// awaitedUntil returns when visitors stop waiting for a service. It reports false if they need not wait for it now.
func (s *Supervisor) awaitedUntil(service catalog.Resolved) (time.Time, bool) {
	i := s.lookup(service.ID)
	if i == nil {
		return time.Time{}, false
	}
	since := i.comingSince.Load()
	if since == nil {
		return time.Time{}, false
	}
	return since.Add(maxServiceWait), time.Since(*since) < maxServiceWait
}

// isProjectUp reports whether an instance's project is awake with all of its services, or the instance has no project.
//
// The caller has a pass for the instance already. A project checks its services once more after it has closed its gate.
// So either it sees that pass and stays awake, or this function sees the closed gate.
func (s *Supervisor) isProjectUp(r catalog.Resolved) bool {
	project, exists := s.projectOf(r)
	if !exists {
		return true
	}
	return s.isOpen(project) && !slices.ContainsFunc(s.cfg.Catalog.Services(project), func(service catalog.Resolved) bool {
		_, isAwaited := s.awaitedUntil(service)
		return isAwaited
	})
}

func (s *Supervisor) isOpen(r catalog.Resolved) bool {
	i := s.lookup(r.ID)
	return i != nil && i.gate.IsOpen()
}

// awaitProject wakes an instance's project, and waits for all of its services. A service that fails
// or takes too long is left behind, as the visitor may not need it. So the only errors are those of ctx.
func (s *Supervisor) awaitProject(ctx context.Context, r catalog.Resolved, want gate.Want) error {
	project, exists := s.projectOf(r)
	if !exists || r.Stopped {
		return nil
	}
	want.Visit = false // The visit counts for the service, whose idle window keeps the project awake.
	s.passThrough(ctx, project, want, time.Now().Add(cmp.Or(want.Timeout, maxServiceWait)))
	for _, service := range s.cfg.Catalog.Services(project) {
		if until, isAwaited := s.awaitedUntil(service); isAwaited {
			s.passThrough(ctx, service, gate.Want{Cause: string(lifecycle.ByNeed), Detail: string(project.Name)}, until)
		}
	}
	return context.Cause(ctx)
}

// passThrough waits until an instance's gate admits or refuses a caller, or until a deadline.
func (s *Supervisor) passThrough(ctx context.Context, r catalog.Resolved, want gate.Want, deadline time.Time) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	i := s.pin(r)
	defer i.unpin()
	if pass, err := i.wait(ctx, want); err == nil {
		pass.Leave()
	}
}

// AwaitSwap waits, for a limited time, until a service that is about to be replaced has been. A dependent connects
// to a service directly, so if it started beside the old server, that would vanish under it.
func (c *Claim) AwaitSwap(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxServiceWait)
	defer cancel()
	for c.instance.observe().State.IsOutgoing() {
		if wait.For(ctx, siblingPoll) != nil {
			return
		}
	}
}

// WakeProject wakes a project for a launch of one of its services, unless the project is up. It does not wait.
func (s *Supervisor) WakeProject(project catalog.Resolved) {
	if phase := s.Observe(project).State.Launch.Stage; phase != lifecycle.Starting && phase != lifecycle.Serving {
		s.Wake(project, lifecycle.ByService)
	}
}

// AwaitSiblings gives the requests to a project's other services a moment to finish, before a service stops.
// They may be using that service, over connections that the node does not see.
func (s *Supervisor) AwaitSiblings(ctx context.Context, r catalog.Resolved) {
	project, exists := s.projectOf(r)
	if !exists {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, maxSiblingDrain)
	defer cancel()
	for _, service := range s.cfg.Catalog.Services(project) {
		i := s.lookup(service.ID)
		for i != nil && service.ID != r.ID && i.gate.Observe().InFlight > 0 {
			if wait.For(ctx, siblingPoll) != nil {
				return
			}
		}
	}
}

// orderInProject carries out a command to a project or to one of its services, r.
func (s *Supervisor) orderInProject(ctx context.Context, project, r catalog.Resolved, order lifecycle.Order) error {
	if order == lifecycle.OrderSleep {
		return s.sleepProject(ctx, project, r)
	}
	err := s.orderOne(ctx, r, order)
	services := s.cfg.Catalog.Services(project)
	switch {
	case err != nil:
	case order == lifecycle.OrderWake:
		err = s.awaitProject(ctx, r, gate.Want{Cause: string(lifecycle.ByCommand)})
	case r.ID != project.ID:
	case order == lifecycle.OrderStop:
		for _, service := range slices.Backward(services) {
			err = errors.Join(err, s.orderService(ctx, service, order))
		}
	default:
		for _, service := range services {
			hasWorkLeft := s.Observe(service).State.Facts.Completed.Release == 0
			if hasWorkLeft && !service.Stopped {
				err = errors.Join(err, s.orderService(ctx, service, order))
			}
		}
	}
	return err
}

func (s *Supervisor) orderService(ctx context.Context, service catalog.Resolved, order lifecycle.Order) error {
	if i := s.lookup(service.ID); i != nil {
		i.reconfigure() // The project may have been stopped, which is no change to the service's own record.
	}
	if err := s.orderOne(ctx, service, order); err != nil {
		return fmt.Errorf("%s: %w", service.Name, err)
	}
	return nil
}

// sleepProject puts a project to sleep, and then its services, the last first. It leaves those that never sleep, and what
// they need, unless the command names them. If another service will not sleep, the whole project wakes again.
func (s *Supervisor) sleepProject(ctx context.Context, project, named catalog.Resolved) (err error) {
	services := s.cfg.Catalog.Services(project)
	claims := make(map[name.ID]*Claim) // These keep each service up until the services that may use it are gone.
	for _, service := range services {
		if s.Observe(service).State.Active() {
			claims[service.ID] = s.Keep(service, project.Name, lifecycle.Running)
			defer claims[service.ID].Drop()
		}
	}
	if err := s.orderOne(ctx, project, lifecycle.OrderSleep); err != nil {
		return err
	}
	for _, service := range slices.Backward(services) {
		if claim := claims[service.ID]; claim != nil {
			claim.Drop()
		}
		staysUp := service.Release.Manifest.Sleep.Idle == manifest.Never || s.Observe(service).State.Config.Dependents > 0
		if staysUp && service.ID != named.ID {
			continue
		}
		if err := s.orderService(ctx, service, lifecycle.OrderSleep); err != nil {
			_ = s.orderOne(ctx, project, lifecycle.OrderWake) // The caller needs only the first error.
			return err
		}
	}
	return nil
}
