package ownership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

var (
	errClosed = errors.New("the node is shutting down")
	// errUnguarded has a dossier written again, as nothing says when such a launch has gone.
	errUnguarded = errors.New("a launch without data.failover has yet to stop")
)

// witness has those who wait for dossiers to be written.
type witness struct {
	mu      sync.Mutex
	waiting map[name.ID][]func(error) // nil once closed
}

func (w *witness) add(id name.ID, done func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		go done(errClosed) // The caller may hold the lock that it takes.
		return
	}
	w.waiting[id] = append(w.waiting[id], done)
}

func (w *witness) take(id name.ID) []func(error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := w.waiting[id]
	delete(w.waiting, id)
	return all
}

func (w *witness) close() {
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

// Replicate implements [supervisor.Replicate].
func (s *Service) Replicate(r catalog.Resolved, before, after lifecycle.Facts, done func(error)) func(error) {
	// An attempt must not begin before the next owner would know of it.
	begins := done != nil && after.FirstRun != nil && !after.FirstRun.Executed
	changed := before.InstanceState != after.InstanceState || before.Unproven != after.Unproven
	if !begins && !changed || !s.keepsDossier(r, before.InstanceState) && !s.keepsDossier(r, after.InstanceState) {
		return done
	}
	if !begins {
		s.notes.add(r.ID, r.Name)
		return done
	}
	return func(err error) {
		if err != nil {
			done(err)
		} else {
			s.witness.add(r.ID, done)
		}
		s.notes.add(r.ID, r.Name)
	}
}

// TimersChanged implements [timers.Replicate].
func (s *Service) TimersChanged(n name.Instance) {
	if r, ok := s.held.Resolve(n); ok && failsOver(r.Release) {
		s.notes.add(r.ID, n)
	}
}

// AwaitTimers implements [timers.Replicate].
func (s *Service) AwaitTimers(ctx context.Context, r catalog.Resolved) error {
	// In this order: a move lets go of an instance before it ends.
	if _, packed := s.packed.Load(r.ID); packed || !s.Owns(r.Instance) {
		return errInTransit(r.Name, nil) // Its timers may have gone without the change.
	}
	// The installed release alone does not tell: the stored dossier may still be fenced, and a later release fail over.
	if standing, _ := s.cfg.Node().Supervisor.InstanceRollout(r.ID); !s.keepsDossier(r, standing) {
		return nil
	}
	written := make(chan error, 1)
	s.witness.add(r.ID, func(err error) { written <- err })
	s.notes.add(r.ID, r.Name)
	select {
	case err := <-written:
		if err == nil && !s.Owns(r.Instance) { // It has left and come back, with the timers that it had elsewhere.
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

// review queues the dossiers of an app's instances, if any of its releases fails over.
func (s *Service) review(app name.App) {
	if !slices.ContainsFunc(s.cfg.Catalog.Releases(app), failsOver) {
		return
	}
	for _, i := range s.held.Instances(app) {
		s.notes.add(i.ID, i.Name)
	}
}

// keepDossier brings an instance's dossier up to date, or voids one that is no longer needed.
func (s *Service) keepDossier(ctx context.Context, id name.ID, n name.Instance) error {
	waiting := s.witness.take(id) // First: what they wait for has then happened.
	unguarded, err := s.writeDossier(ctx, id, n)
	for _, done := range waiting {
		done(err)
	}
	if errors.Is(err, errSuperseded) {
		return nil // The catalog is about to say so too.
	}
	if err == nil && unguarded {
		return errUnguarded
	}
	return err
}

// writeDossier reports whether it is only for a launch that has yet to stop that the dossier is not fenced.
func (s *Service) writeDossier(ctx context.Context, id name.ID, n name.Instance) (unguarded bool, _ error) {
	defer s.writing.Lock(id)()
	r, ok := s.held.Resolve(n)
	if !ok || r.ID != id {
		return false, errSuperseded
	}
	d := s.describe(r)
	if _, ok := s.held.Resolve(n); !ok { // It may have been described as it left.
		return false, errSuperseded
	}
	needed := s.keepsDossier(r, d.Facts.InstanceState)
	err := s.changeDossier(ctx, r.Instance, func(stored *dossier) *dossier {
		if !needed && stored != nil {
			return &dossier{Void: true} // Were it deleted, an earlier epoch could write again.
		}
		if !needed {
			return nil
		}
		return d
	})
	if err == nil && needed && !d.Fenced { // Another node may have read it while it was fenced.
		err = s.confirm(ctx, r)
	}
	if err != nil {
		return false, fmt.Errorf("write its record: %w", err)
	}
	return !d.Fenced && s.isFenced(r, d.Facts.InstanceState), nil
}

// Forget deletes the dossier of an instance whose data has been deleted.
func (s *Service) Forget(ctx context.Context, id name.ID) error {
	s.cfg.OwnedInstances.epochs.Delete(id)
	return s.cfg.Cluster.Records().Delete(ctx, dossierKey(id))
}

// Failover says whether another node would take an instance over, and if it has asked for that but none would, why.
func (s *Service) Failover(r catalog.Resolved) (armed bool, whyNot string) {
	standing, _ := s.cfg.Node().Supervisor.InstanceRollout(r.ID)
	switch trouble := s.notes.trouble(r.ID); {
	case !s.isFenced(r, standing):
		return false, "a release with data.failover has yet to settle on it"
	case trouble != nil:
		return false, trouble.Error()
	case s.notes.has(r.ID):
		return false, "its record is being written"
	}
	return true, ""
}
