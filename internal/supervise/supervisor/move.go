package supervisor

import (
	"context"
	"errors"
	"time"
	"unique"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// DropState is [Supervisor.Forget] for an instance that has moved to another
// node. The instance's logs are kept.
func (s *Supervisor) DropState(ctx context.Context, id name.ID) error {
	if err := s.awaitGone(ctx, id); err != nil {
		return err
	}
	return errors.Join(s.cfg.Launcher.DropCache(id), s.cfg.Journal.Forget(ctx, []name.ID{id}))
}

// ImportState stores the facts of an instance that is moving to this node. If halt is not nil,
// the instance's app also takes on that halt, which another node has recorded.
func (s *Supervisor) ImportState(ctx context.Context, i *catalog.Instance, facts lifecycle.Facts, halt *rollout.Halt) error {
	for !s.setRestingFacts(i.ID, facts) { // The instance may still be live from an earlier stay on this node, until its last request leaves.
		time.Sleep(waiterPoll)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	a := s.app(i.Name.App())
	a.current()
	a.mu.Lock()
	if halt != nil {
		a.rollout.Adopt(*halt)
	}
	err := a.append(journal.Entry{Instance: i.ID, Facts: facts})
	a.mu.Unlock()
	if halt != nil {
		a.declare()
		a.refresh()
	}
	if err != nil {
		return err
	}
	return s.cfg.Journal.Flush(ctx)
}

// setRestingFacts sets the facts of an instance that is not live. It reports false if the instance is live.
func (s *Supervisor) setRestingFacts(id name.ID, facts lifecycle.Facts) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live[id] == nil {
		s.resting[id] = unique.Make(facts)
	}
	return s.live[id] == nil
}
