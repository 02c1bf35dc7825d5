package datadir

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// keeper is an instance whose data is in use. Its directory is in the hands of
// one chore or one caller at a time, and callers come first.
type keeper struct {
	id   name.ID
	turn lock // held by the caller who has the directory
	// Whoever writes to a repo holds its lock from opening it.
	local, remote lock

	// The rest is guarded by Service.mu.
	r       catalog.Resolved   // of its latest launch, or of a caller who knows its release
	holders int                // callers who need it to stay
	callers int                // those of them that have the turn, or wait for it
	users   int                // launches
	owed    bool               // it is to be copied, and parked if that is due, once nothing uses it
	chore   *chore             // nil if none
	session *walstream.Session // nil if none
}

// needsStream reports whether the instance runs and replicates. The caller holds Service.mu.
func (k *keeper) needsStream() bool { return k.users > 0 && replicates(k.r) }

// chore is what a keeper does unasked: following an instance that runs, or seeing one to rest.
type chore struct {
	follows     bool
	stop, hurry context.CancelFunc // hurry also cuts short what it does after it has stopped
	done        chan struct{}
}

func (c *chore) interrupt() {
	if c != nil {
		c.hurry()
	}
}

// lock is a mutex whose wait can be given up.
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

// keeperOf needs s.mu held. A keeper lasts until the next call of steer that finds it unused.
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

// hold returns an instance's keeper, for the use of its repos.
func (s *Service) hold(r catalog.Resolved) (_ *keeper, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keeperOf(r)
	k.holders++
	return k, func() { s.change(k, func() { k.holders-- }) }
}

// enter returns an instance's keeper once no stream, chore or other caller touches its directory.
func (s *Service) enter(ctx context.Context, r catalog.Resolved) (_ *keeper, leave func(), _ error) {
	k, release := s.hold(r)
	s.mu.Lock()
	k.callers++
	ending := k.chore
	s.mu.Unlock()
	giveUp := func() { s.change(k, func() { k.callers-- }); release() }

	ending.interrupt()
	if ending != nil {
		<-ending.done // It has only a moment left.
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

// steer starts or stops the chore that a keeper's state calls for. The caller holds s.mu.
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

// AwaitCopy returns once the copy that follows an instance's last launch has been
// tried, or the instance runs again, or ctx ends.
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
