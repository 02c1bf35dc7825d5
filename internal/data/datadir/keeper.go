package datadir

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// handle is the in-memory state of an instance whose data is in use. Apart from launches, only one
// background task or one caller works on the directory at a time, and callers take priority.
type keeper struct {
	id   name.ID
	turn lock // held by the caller that has the directory to itself; see lockDir
	// local and remote guard the node's and the bucket's repo. A writer takes the lock
	// before it opens the repo. Whoever needs both takes local first.
	local, remote lock

	// Records.mu guards the remaining fields.
	r       catalog.Resolved   // from the latest launch, or from a caller that knows the release
	holders int                // callers that need the handle to stay in the table
	callers int                // callers that hold dirLock or wait for it
	users   int                // launches that use the directory
	owed    bool               // once unused, the directory is to be copied, and parked if that is due
	chore   *chore             // nil if none
	session *walstream.Session // nil if none
}

// needsStream reports whether the instance runs and replicates. The caller holds Records.mu.
func (k *keeper) needsStream() bool { return k.users > 0 && replicates(k.r) }

// task is an instance's background task: streaming while the instance runs, or
// copying and parking after it has stopped.
type chore struct {
	follows     bool
	stop, hurry context.CancelFunc // hurry stops the task and also cuts its cleanup short
	done        chan struct{}
}

func (c *chore) interrupt() {
	if c != nil {
		c.hurry()
	}
}

// lock is a mutex whose wait ends with a context.
type lock chan struct{}

func (l lock) take(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l lock) release() { <-l }

// handleOf returns an instance's handle, creating it if need be. The handle lasts
// until reconcile finds it unused. The caller holds Records.mu.
func (s *Service) keeperOf(r catalog.Resolved) *keeper {
	k := s.keepers[r.ID]
	if k == nil {
		k = &keeper{id: r.ID, turn: make(lock, 1), local: make(lock, 1), remote: make(lock, 1)}
		s.keepers[r.ID] = k
	}
	if k.users == 0 && r.Release != nil {
		k.r = r
	}
	return k
}

// pin returns an instance's handle, and keeps it in the table until unpin, so
// that the caller can use the repo locks.
func (s *Service) hold(r catalog.Resolved) (_ *keeper, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keeperOf(r)
	k.holders++
	return k, func() { s.change(k, func() { k.holders-- }) }
}

// lockDir interrupts an instance's background task, and returns the handle once no task or
// other caller is working on the directory. It does not stop launches.
func (s *Service) enter(ctx context.Context, r catalog.Resolved) (_ *keeper, leave func(), _ error) {
	k, release := s.hold(r)
	s.mu.Lock()
	k.callers++
	ending := k.chore
	s.mu.Unlock()
	giveUp := func() { s.change(k, func() { k.callers-- }); release() }

	ending.interrupt()
	if ending != nil {
		<-ending.done // An interrupted task ends promptly.
	}
	if err := k.turn.take(ctx); err != nil {
		giveUp()
		return nil, nil, err
	}
	return k, func() { k.turn.release(); giveUp() }, nil
}

func (s *Service) change(k *keeper, do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	s.steer(k)
}

// reconcile starts or stops the background task that a handle's state calls for, and
// drops a handle that nothing uses. The caller holds Records.mu.
func (s *Service) steer(k *keeper) {
	follows := k.needsStream()
	switch {
	case k.chore != nil && (k.chore.follows && !follows || !k.chore.follows && k.users > 0):
		k.chore.stop()
	case k.chore != nil, k.callers > 0:
	case s.closed:
	case follows:
		s.begin(k, true, s.followAndWatch)
	case k.users > 0:
	case k.owed:
		k.owed = false
		s.begin(k, false, s.rest)
	case k.holders == 0:
		delete(s.keepers, k.id)
		s.plan(k.id)
	}
}

func (s *Service) begin(k *keeper, follows bool, do func(ctx, hurried context.Context, k *keeper)) {
	hurried, hurry := context.WithCancel(context.Background())
	ctx, stop := context.WithCancel(hurried)
	c := &chore{follows: follows, stop: stop, hurry: hurry, done: make(chan struct{})}
	k.chore = c
	s.chores.Go(func() {
		defer close(c.done)
		do(ctx, hurried, k)
		s.change(k, func() { k.chore, k.owed = nil, k.owed || !follows && ctx.Err() != nil })
		hurry()
	})
}

func (s *Service) resolvedOf(k *keeper) catalog.Resolved {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.r
}

// AwaitCopy waits until the copy that follows an instance's last launch has
// been attempted, the instance runs again, or ctx ends.
func (s *Service) AwaitCopy(ctx context.Context, id name.ID) {
	for ctx.Err() == nil {
		s.mu.Lock()
		var running *chore
		if k := s.keepers[id]; k != nil && k.users == 0 {
			running = k.chore
		}
		s.mu.Unlock()
		if running == nil {
			return
		}
		select {
		case <-running.done:
		case <-ctx.Done():
		}
	}
}
