package supervisor

import (
	"context"
	"slices"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Order passes a user's command to an instance, and waits for the outcome. The
// command still takes effect if ctx ends first.
func (s *Supervisor) Order(ctx context.Context, r catalog.Resolved, order lifecycle.Order) error {
	if project, exists := s.projectOf(r); exists {
		return s.orderInProject(ctx, project, r, order)
	}
	return s.orderOne(ctx, r, order)
}

func (s *Supervisor) orderOne(ctx context.Context, r catalog.Resolved, order lifecycle.Order) error {
	if order == lifecycle.OrderRestart {
		s.lookForData(r.Name)
	}
	i := s.pin(r)
	defer i.unpin()
	return i.order(ctx, order)
}

// Try wakes an instance for the first run of its release. It does not wait.
func (s *Supervisor) Try(r catalog.Resolved) { s.Wake(r, lifecycle.ByDeploy) }

// Wake wakes an instance, and does not wait.
func (s *Supervisor) Wake(r catalog.Resolved, why lifecycle.Cause) {
	i := s.pin(r)
	defer i.unpin()
	i.send(lifecycle.Ordered{Order: lifecycle.OrderWake, Cause: why})
}

// Forget deletes the facts and the logs of instances that have left the
// catalog. It first waits until their launches are gone and their data is unlocked.
func (s *Supervisor) Forget(ctx context.Context, ids []name.ID) error {
	var gone []name.ID
	for _, id := range ids {
		if err := s.awaitGone(ctx, id); err != nil {
			return err
		}
		if i := s.lookup(id); i != nil && i.checkPresent() == nil { // A new instance has reused the data meanwhile.
			continue
		}
		gone = append(gone, id)
		if err := s.cfg.Launcher.Forget(id); err != nil {
			return err
		}
	}
	return s.cfg.Journal.Forget(ctx, gone)
}

// awaitGone stops an instance that has left the catalog, waits until its launches
// are gone and its data is unlocked, and drops its facts from memory.
func (s *Supervisor) awaitGone(ctx context.Context, id name.ID) error {
	s.mu.Lock()
	i := s.live[id]
	if i != nil {
		i.pins.Add(1)
	}
	delete(s.resting, id)
	s.mu.Unlock()
	if i == nil {
		return nil
	}
	defer i.unpin()
	if err := i.order(ctx, lifecycle.OrderStop); err != nil {
		return err
	}
	return i.awaitUnlock(ctx)
}

func (i *instance) order(ctx context.Context, order lifecycle.Order) error {
	answer := make(chan error, 1)
	i.mu.Lock()
	if i.answers == nil {
		i.answers = make(map[lifecycle.Order][]chan<- error)
	}
	i.answers[order] = append(i.answers[order], answer)
	i.step(lifecycle.Ordered{Order: order})
	i.mu.Unlock()

	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		i.mu.Lock()
		defer i.mu.Unlock()
		i.answers[order] = slices.DeleteFunc(i.answers[order], func(c chan<- error) bool { return c == answer })
		return context.Cause(ctx)
	}
}
