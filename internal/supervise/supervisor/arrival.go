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

// DropState is [Supervisor.Forget] for an instance that is another node's now. Its logs stay.
func (s *Supervisor) DropState(ctx context.Context, id name.ID) error {
	if err := s.awaitGone(ctx, id); err != nil {
		return err
	}
	return errors.Join(s.cfg.Launcher.DropCache(id), s.cfg.Journal.Forget(ctx, []name.ID{id}))
}

// ImportState gives an instance that the node does not have yet the facts about its data,
// and its app the record of a failure that another node has seen, unless that is nil.
func (s *Supervisor) ImportState(ctx context.Context, i *catalog.Instance, facts lifecycle.Facts, halt *rollout.Record) error {
	for !s.rest(i.ID, facts) { // A request may still be leaving its earlier self.
		time.Sleep(waiterPoll)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	a := s.app(i.Name.App())
	a.view()
	a.mu.Lock()
	if halt != nil {
		a.book.Adopt(*halt)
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

// rest sets the facts of an instance, unless it is live.
func (s *Supervisor) rest(id name.ID, facts lifecycle.Facts) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live[id] == nil {
		s.resting[id] = unique.Make(facts)
	}
	return s.live[id] == nil
}
