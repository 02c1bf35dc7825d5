package ownership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

var (
	errClosed = errors.New("the node is shutting down")
	// errUnguarded makes the queue write a transfer record again later. Nothing else
	// would, because no event says that such a launch has stopped.
	errUnguarded = errors.New("a launch without data.failover has yet to stop")
)

// recordWaiters holds the callbacks that wait for transfer records to be written.
type recordWaiters struct {
	mu      sync.Mutex
	waiting map[name.ID][]func(error) // nil once the service has stopped
}

func (w *recordWaiters) add(id name.ID, done func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		go done(errClosed) // done may take a lock that the caller holds, so it runs on another goroutine.
		return
	}
	w.waiting[id] = append(w.waiting[id], done)
}

func (w *recordWaiters) take(id name.ID) []func(error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := w.waiting[id]
	delete(w.waiting, id)
	return all
}

func (w *recordWaiters) close() {
	w.mu.Lock()
	all := w.waiting
	w.waiting = nil
	w.mu.Unlock()
	for _, waiting := range all {
		for _, done := range waiting {
			done(errClosed)
		}
	}
}

// MirrorFacts implements [supervisor.StateMirror]. It queues a write of the transfer
// record when an instance that may fail over changes its rollout state.
func (s *Service) MirrorFacts(r catalog.Resolved, before, after lifecycle.Facts, done func(error)) func(error) {
	// A first run must not begin until the transfer record mentions it. Otherwise the
	// next owner would not know that the data may have been migrated.
	begins := done != nil && after.FirstRun != nil && !after.FirstRun.Executed
	changed := before.InstanceState != after.InstanceState || before.DeadlinesUnknown != after.DeadlinesUnknown
	if !begins && !changed || !s.keepsRecord(r, before.InstanceState) && !s.keepsRecord(r, after.InstanceState) {
		return done
	}
	if !begins {
		s.records.add(r.ID, r.Name)
		return done
	}
	return func(err error) {
		if err != nil {
			done(err)
		} else {
			s.waiters.add(r.ID, done)
		}
		s.records.add(r.ID, r.Name)
	}
}

// TimersChanged implements [timers.StateMirror].
func (s *Service) TimersChanged(n name.Instance) {
	if r, ok := s.owned.Resolve(n); ok && failsOver(r.Release) {
		s.records.add(r.ID, n)
	}
}

// AwaitTimers implements [timers.StateMirror].
func (s *Service) AwaitTimers(ctx context.Context, r catalog.Resolved) error {
	// Check in this order: a move gives up ownership before it clears packed.
	if _, packed := s.packed.Load(r.ID); packed || !s.Owns(r.Instance) {
		return errInTransit(r.Name, nil) // The timers may have been sent to the next owner without this change.
	}
	// Do not go by the installed release alone. The stored record may still be
	// fenced, and a later release may fail over.
	if state, _ := s.cfg.Node().Supervisor.InstanceRollout(r.ID); !s.keepsRecord(r, state) {
		return nil
	}
	written := make(chan error, 1)
	s.waiters.add(r.ID, func(err error) { written <- err })
	s.records.add(r.ID, r.Name)
	select {
	case err := <-written:
		if err == nil && !s.Owns(r.Instance) { // The instance has left and come back, with the timers that it had on the other node.
			err = errSuperseded
		}
		if err != nil {
			return fault.Unavailable.Errorf("store the timer off the node: %w", err)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// review queues the transfer records of an app's instances, if any of the app's releases has failover.
func (s *Service) review(app name.App) {
	if !slices.ContainsFunc(s.cfg.Catalog.Releases(app), failsOver) {
		return
	}
	for _, i := range s.owned.Instances(app) {
		s.records.add(i.ID, i.Name)
	}
}

// reviewAfterLateWrites queues every transfer record again, once any write that
// the previous node process had under way has either landed or been lost.
func (s *Service) reviewAfterLateWrites(ctx context.Context) {
	if wait.For(ctx, time.Minute) == nil {
		for _, app := range s.cfg.Catalog.Apps() {
			s.review(app)
		}
	}
}

// keepRecord brings an instance's transfer record up to date, or voids a record that is no longer needed.
func (s *Service) keepRecord(ctx context.Context, id name.ID, n name.Instance) error {
	waiting := s.waiters.take(id) // Take the waiters before describing the instance, so that the record includes what they wait for.
	unguarded, err := s.writeRecord(ctx, id, n)
	for _, done := range waiting {
		done(err)
	}
	if errors.Is(err, errSuperseded) {
		return nil // The catalog is about to name the newer owner.
	}
	if err == nil && unguarded {
		return errUnguarded
	}
	return err
}

// writeRecord writes an instance's transfer record. unguarded means that the record would be
// fenced, if it were not for a launch without failover that has yet to stop.
func (s *Service) writeRecord(ctx context.Context, id name.ID, n name.Instance) (unguarded bool, _ error) {
	defer s.writing.Lock(id)()
	r, ok := s.owned.Resolve(n)
	if !ok || r.ID != id {
		return false, errSuperseded
	}
	record := s.describe(r)
	if _, ok := s.owned.Resolve(n); !ok { // The instance left while it was being described, so the description may be empty.
		return false, errSuperseded
	}
	needed := s.keepsRecord(r, record.Facts.InstanceState)
	guarded, behind := record.Fenced, false
	err := s.changeRecord(ctx, r.Instance, func(stored *transferRecord) *transferRecord {
		behind = s.whyBehind(r, record.Facts.InstanceState, stored != nil && stored.Fenced) != ""
		record.Fenced = guarded && !behind
		if !needed && stored != nil {
			return &transferRecord{Void: true} // If the record were deleted, an earlier epoch could write it again.
		}
		if !needed {
			return nil
		}
		return record
	})
	if err == nil && behind {
		s.disarmed.Store(n, nil)
	} else if err == nil {
		s.disarmed.Delete(n)
	}
	if err == nil && needed && !record.Fenced { // Another node may have read the record while it was still fenced, and be taking over.
		err = s.confirm(ctx, r)
	}
	if err != nil {
		return false, fmt.Errorf("write its transfer record: %w", err)
	}
	return !guarded && s.isFenced(r, record.Facts.InstanceState), nil
}

// Forget deletes the transfer record of an instance whose data has been deleted.
func (s *Service) Forget(ctx context.Context, id name.ID) error {
	s.cfg.OwnedInstances.epochs.Delete(id)
	s.inDoubt.Delete(id)
	return s.cfg.Cluster.Records().Delete(ctx, recordKey(id))
}

// Failover reports whether another node would take an instance over now, and if not, why not.
func (s *Service) Failover(r catalog.Resolved) (armed bool, whyNot string) {
	state, _ := s.cfg.Node().Supervisor.InstanceRollout(r.ID)
	behind := s.whyBehind(r, state, !s.isDisarmed(r.Name))
	switch trouble := s.records.trouble(r.ID); {
	case !s.cfg.Cluster.Leased():
		return false, "its node has no lease from etcd"
	case !s.isFenced(r, state):
		return false, "no release with data.failover has settled on this instance yet"
	case s.isOnlySigningNode(r.Node):
		return false, "its node is the only signing node, and a failover needs another one to decide it"
	case behind != "":
		return false, behind
	case trouble != nil:
		return false, trouble.Error()
	case s.records.has(r.ID) || s.isDisarmed(r.Name):
		return false, "its state is still being written to etcd"
	}
	return true, ""
}
