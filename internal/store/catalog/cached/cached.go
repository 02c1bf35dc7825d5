// Package cached is the catalog's store for a node in a cluster. It keeps a copy on the node's
// disk, which follows the cluster's store, the origin. Reads need only the copy, so the node goes
// on serving while the origin is unreachable. Commits go to the origin.
//
// Every node can write to the origin, workers included, so the origin is not trusted. Each commit carries a
// signature of the whole catalog as that commit leaves it (signature.go, digest.go). The copy only ever moves to
// a later catalog that the root key has signed (verify.go). So a record that is forged, replayed or deleted
// never reaches the copy, and a node that starts from its copy has nothing to verify. A signing node puts the
// origin right again (repair.go).
//
// A cluster that an earlier version of torpor founded has no signature until [Store.BeginSigning]. A copy
// accepts unsigned changes only until it has its first signature.
package cached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
)

const (
	// contactTimeout is how long a commit waits for the first contact with the origin.
	// returnTimeout is how long it waits for an origin that is known to be unreachable.
	contactTimeout = 5 * time.Second
	returnTimeout  = time.Second
	// maxAttempts is how often a commit is tried while other commits get in first, but its guard still holds.
	maxAttempts = 100
)

// Origin is the cluster's store.
type Origin interface {
	List(context.Context, func(catalog.Entry) error) (catalog.Revision, error)
	Watch(ctx context.Context, after catalog.Revision, fn func([]catalog.Entry, catalog.Revision) error) error
	// Latest returns the revision of the latest commit.
	Latest(context.Context) (catalog.Revision, error)
	// CommitAfter is [catalog.Store.Commit], on the condition that the latest commit has the given revision.
	CommitAfter(context.Context, catalog.Revision, []catalog.Write) (catalog.Revision, error)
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

// Signer is the node, as it signs and verifies the catalog.
type Signer struct {
	Node name.ID
	Root *keys.Root
	// Adopt makes Root use the keys in a new value of [catalog.HandoverKey]. It is
	// called once the copy has that value, and before the watcher gets it.
	Adopt func(handover []byte)
}

// Store is a [catalog.Store] with exactly one watcher, whose call to Watch keeps the copy
// current. The Store accepts commits only while that call is following the origin.
type Store struct {
	copy    Copy
	origin  Origin
	signer  Signer
	log     *slog.Logger
	repairs chan struct{} // has a value when the origin may differ from the copy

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
func New(local Copy, origin Origin, signer Signer, log *slog.Logger) *Store {
	return &Store{copy: local, origin: origin, signer: signer, log: log, repairs: make(chan struct{}, 1), changed: make(chan struct{})}
}

// List implements [catalog.Store], from the copy.
func (s *Store) List(ctx context.Context, fn func(catalog.Entry) error) (catalog.Revision, error) {
	return s.copy.List(ctx, fn)
}

// Commit implements [catalog.Store]. It returns once the watcher has received this commit, or the competing
// commit that made it stale. So no caller is left waiting for an origin that has gone.
func (s *Store) Commit(ctx context.Context, guard catalog.Guard, writes []catalog.Write) (catalog.Revision, error) {
	for range maxAttempts {
		if err := s.admit(ctx); err != nil {
			return 0, unchanged(err)
		}
		// The guard is checked against the copy, because the origin's entry could be forged. If the
		// copy moves on from here, so has the origin, and the commit is stale.
		now, _ := s.current()
		guarded, err := s.copy.Get(ctx, guard.Key)
		if err != nil {
			return 0, unchanged(err)
		}
		if guarded.Revision != guard.Revision {
			return 0, s.staleAt(ctx, guarded.Revision)
		}
		if revision, err := s.commitAfter(ctx, now.delivered, writes, false); !errors.Is(err, catalog.ErrStale) {
			return revision, err
		}
	}
	return 0, catalog.ErrStale
}

func unchanged(err error) error { return fmt.Errorf("%w; nothing was changed", err) }

// staleAt returns [catalog.ErrStale] once the watcher has received a revision.
func (s *Store) staleAt(ctx context.Context, revision catalog.Revision) error {
	if err := s.awaitDelivery(ctx, revision); err != nil {
		return unchanged(err)
	}
	return catalog.ErrStale
}

// commitAfter commits writes if the origin is still at a revision. It signs them if the copy
// is signed, or if begin is set.
func (s *Store) commitAfter(ctx context.Context, at catalog.Revision, writes []catalog.Write, begin bool) (catalog.Revision, error) {
	ours, err := signatureIn(ctx, s.copy)
	if err != nil {
		return 0, unchanged(err)
	}
	var next *statement
	if ours != nil || begin {
		if next, writes, err = s.sign(ctx, ours, writes); err != nil {
			if latest, _ := s.copy.Get(ctx, catalog.SignatureKey); latest.Revision > at { // The keys may have just been replaced.
				return 0, s.staleAt(ctx, latest.Revision)
			}
			return 0, err
		}
	}
	revision, err := s.origin.CommitAfter(ctx, at, writes)
	if errors.Is(err, catalog.ErrStale) {
		return 0, s.staleAt(ctx, at+1)
	}
	if err != nil {
		return 0, err
	}
	if err := s.awaitAccepted(ctx, revision, next); err != nil {
		return 0, fault.Unavailable.Errorf("%w; as far as this node can see, %w", err, catalog.ErrUnknown)
	}
	return revision, nil
}

// awaitAccepted waits for this node's own commit to come back. A large commit is
// written in parts, so someone could have altered it on the way.
func (s *Store) awaitAccepted(ctx context.Context, revision catalog.Revision, signed *statement) error {
	if err := s.awaitDelivery(ctx, revision); err != nil || signed == nil {
		return err
	}
	now, err := signatureIn(context.WithoutCancel(ctx), s.copy)
	if err == nil && (now == nil || !now.includes(signed)) {
		return ErrTampered
	}
	return err
}

// Forbid makes every commit from now on fail with that error.
func (s *Store) Forbid(why error) { s.update(func(st *status) { st.forbidden = why }) }

// CatchUp waits until the watcher has received every commit that was made before the call.
func (s *Store) CatchUp(ctx context.Context) error {
	latest, err := s.origin.Latest(ctx)
	if err == nil {
		err = s.awaitDelivery(ctx, latest)
	}
	return cmp.Or(err, s.Trouble())
}

// Trouble returns why the copy is not following the origin, or nil. A copy that is following may still be far behind.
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
