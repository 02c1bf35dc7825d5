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

// Keep wakes a dependency for a launch of dependent, and keeps it awake until drop is called.
// ready waits until the dependency serves, or returns the reason why it will not.
func (s *Supervisor) Keep(r catalog.Resolved, dependent name.Instance) (ready func(context.Context) error, drop func()) {
	i := s.pin(r)
	i.changeDependents(func() { i.dependents = append(i.dependents, dependent) })
	ready = func(ctx context.Context) error {
		pass, err := i.wait(ctx, gate.Want{Cause: string(lifecycle.ByNeed), Detail: string(dependent)})
		if err != nil {
			return i.explainRefusal(err)
		}
		pass.Leave()
		return nil
	}
	return ready, sync.OnceFunc(func() {
		defer i.unpin()
		i.changeDependents(func() {
			at := slices.Index(i.dependents, dependent)
			i.dependents = slices.Delete(i.dependents, at, at+1)
		})
	})
}

func (i *instance) changeDependents(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
	i.step(lifecycle.Configured{Config: i.readConfig()})
}

// withDependents adds the instance's dependents to a configuration. In a shutdown, a dependency
// keeps running until its dependents have stopped. The caller holds i.mu.
func (i *instance) withDependents(c lifecycle.Config, stopped bool) lifecycle.Config {
	c.Dependents = len(slices.Compact(slices.Sorted(slices.Values(i.dependents)))) // The list has an entry for each launch.
	if c.Dependents == 0 {
		return c
	}
	c.Dependent = i.dependents[0]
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
