package supervisor

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Claim keeps a dependency from sleeping, for one launch that needs it.
type Claim struct {
	instance   *instance
	dependent  name.Instance
	isOutsider bool           // the dependent is not in the instance's project
	rest       lifecycle.Rest // guarded by instance.mu
	drop       func()
}

// Keep wakes a dependency for a launch of dependent, which is at the given rest, and returns the launch's claim on it.
func (s *Supervisor) Keep(r catalog.Resolved, dependent name.Instance, rest lifecycle.Rest) *Claim {
	i := s.pin(r)
	c := &Claim{instance: i, dependent: dependent, rest: rest}
	if own, exists := s.cfg.Catalog.Resolve(dependent); exists {
		c.isOutsider = own.Release.Manifest.Project != r.Release.Manifest.Project
	}
	c.drop = sync.OnceFunc(func() {
		defer i.unpin()
		i.changeDependents(func() {
			i.dependents = slices.DeleteFunc(i.dependents, func(other *Claim) bool { return other == c })
		})
	})
	i.changeDependents(func() { i.dependents = append(i.dependents, c) })
	return c
}

// Ready waits until the dependency serves, or returns the reason why it will not.
func (c *Claim) Ready(ctx context.Context) error {
	pass, err := c.instance.wait(ctx, gate.Want{Cause: string(lifecycle.ByNeed), Detail: string(c.dependent)})
	if err != nil {
		return c.instance.explainRefusal(err)
	}
	pass.Leave()
	return nil
}

// SetRest says whether the launch hibernates. The dependency hibernates too, once every launch that needs it does.
func (c *Claim) SetRest(rest lifecycle.Rest) { c.instance.changeDependents(func() { c.rest = rest }) }

// Drop gives up the claim. It may be called more than once.
func (c *Claim) Drop() { c.drop() }

func (i *instance) changeDependents(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
	i.step(lifecycle.Configured{Config: i.readConfig()})
}

// withDependents adds the instance's dependents to a configuration. In a shutdown, a dependency
// keeps running until its dependents have stopped. The caller holds i.mu.
func (i *instance) withDependents(c lifecycle.Config, stopped bool) lifecycle.Config {
	if len(i.dependents) == 0 {
		return c
	}
	names, rests := make(map[name.Instance]bool), make(map[lifecycle.Rest]bool)
	for _, claim := range i.dependents {
		names[claim.dependent], rests[claim.rest] = true, true
		if claim.isOutsider {
			c.Outsider = claim.dependent
		}
	}
	c.Dependents, c.Dependent = len(names), i.dependents[0].dependent
	switch {
	case rests[lifecycle.Running]:
	case rests[lifecycle.CatchingUp]:
		c.DependentsRest = lifecycle.CatchingUp
	default:
		c.DependentsRest = lifecycle.PagedOut
	}
	if c.StopFor == lifecycle.ByShutdown && !c.Hurried && !stopped {
		c.StopFor = ""
	}
	return c
}

func (i *instance) explainRefusal(err error) error {
	refusal, refused := errors.AsType[*gate.Refusal](err)
	switch f := i.observe().State.Facts.Failure; {
	case !refused:
		return err
	case refusal.Reason == gate.Stopped:
		return errors.New("the dependency is stopped")
	case refusal.Reason == gate.Down:
		return errors.New("the dependency is down")
	case f != nil:
		return errors.New("the dependency did not start: " + f.Detail)
	}
	return err
}
