// Package cached is the catalog's store for a node in a cluster. It keeps a copy on the node's
// disk, which follows the cluster's store, the origin. Reads need only the copy, so the node goes
// on serving while the origin is unreachable. Commits go to the origin.
package cached

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	// contactTimeout is how long a commit waits for the first contact with the origin.
	// returnTimeout is how long it waits for an origin that is known to be unreachable.
	contactTimeout = 5 * time.Second
	returnTimeout  = time.Second
)

// Origin is the cluster's store.
type Origin interface {
	catalog.Store
	// Confirm returns [catalog.ErrDiverged] if it can tell that the copy, as read
	// through get, differs from what the origin had at the revision at.
	Confirm(ctx context.Context, at catalog.Revision, get func(context.Context, string) (catalog.Entry, error)) error
}

// Copy is the node's own store, as [sqlite.Store] documents it.
type Copy interface {
	List(context.Context, func(catalog.Entry) error) (catalog.Revision, error)
	Get(ctx context.Context, key string) (catalog.Entry, error)
	Advance(ctx context.Context, from, to catalog.Revision, changes []catalog.Entry) error
}

// Store is a [catalog.Store] with exactly one watcher, whose call to Watch keeps the copy
// current. The Store accepts commits only while that call is following the origin.
type Store struct {
	copy   Copy
	origin Origin
	log    *slog.Logger

	mu      sync.Mutex // guards the rest
	status  status
	changed chan struct{} // closed and replaced when status changes
}

type status struct {
	following bool
	trouble   error            // why the copy is not following; nil before the first contact
	forbidden error            // why commits are refused
	delivered catalog.Revision // the last revision given to the watcher
}

var errNoContact = fault.Unavailable.Errorf("the cluster's catalog cannot be reached: it has not answered since this node started")

// New returns a Store. It makes no request to the origin.
func New(local Copy, origin Origin, log *slog.Logger) *Store {
	return &Store{copy: local, origin: origin, log: log, changed: make(chan struct{})}
}

// List implements [catalog.Store], from the copy.
func (s *Store) List(ctx context.Context, fn func(catalog.Entry) error) (catalog.Revision, error) {
	return s.copy.List(ctx, fn)
}

// Commit implements [catalog.Store]. It returns once the watcher has received this commit, or the competing
// commit that made it stale. So no caller is left waiting for an origin that has gone.
func (s *Store) Commit(ctx context.Context, guard catalog.Guard, writes []catalog.Write) (catalog.Revision, error) {
	if err := s.admit(ctx); err != nil {
		return 0, fmt.Errorf("%w; nothing was changed", err)
	}
	revision, err := s.origin.Commit(ctx, guard, writes)
	switch {
	case errors.Is(err, catalog.ErrStale):
		if err := s.awaitDelivery(ctx, guard.Revision+1); err != nil {
			return 0, fmt.Errorf("%w; nothing was changed", err)
		}
	case err == nil:
		if err := s.awaitDelivery(ctx, revision); err != nil {
			return 0, fault.Unavailable.Errorf("%w; as far as this node can see, %w", err, catalog.ErrUnknown)
		}
	}
	return revision, err
}

// Forbid makes every commit from now on fail with that error.
func (s *Store) Forbid(why error) { s.update(func(st *status) { st.forbidden = why }) }

// Trouble returns why the copy is not following the origin, or nil.
func (s *Store) Trouble() error {
	now, _ := s.current()
	return now.failure()
}

func (st status) failure() error {
	if st.following || st.trouble != nil {
		return st.trouble
	}
	return errNoContact
}

// admit waits until the origin is known to share the copy's history, and
// returns an error if no commit may be made.
func (s *Store) admit(ctx context.Context) error {
	now, changed := s.current()
	limit := contactTimeout
	if now.trouble != nil {
		limit = returnTimeout
	}
	for timeout := time.After(limit); !now.following && now.forbidden == nil; now, changed = s.current() {
		select {
		case <-changed:
		case <-timeout:
			return now.failure()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return now.forbidden
}

// awaitDelivery waits until the watcher has received a revision. It needs no
// timeout, because the watch fails if the origin is silent.
func (s *Store) awaitDelivery(ctx context.Context, revision catalog.Revision) error {
	for now, changed := s.current(); now.delivered < revision; now, changed = s.current() {
		if !now.following {
			return now.failure()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *Store) current() (status, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status, s.changed
}

// update changes the status, wakes its waiters, and returns the status from before the change.
func (s *Store) update(change func(*status)) status {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.status
	change(&s.status)
	close(s.changed)
	s.changed = make(chan struct{})
	return before
}
