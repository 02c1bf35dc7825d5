package datadir

import (
	"container/heap"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// agenda is a heap of the times at which sleepers have something to do. An item
// that is no longer its record's dueAt is passed over.
type agenda []item

type item struct {
	at time.Time
	id name.ID
}

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)        { *a = append(*a, x.(item)) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// installed returns the instance of a custody, unless that has been removed.
func (s *Service) installed(c journal.ReplicaState) (catalog.Resolved, bool) {
	if r, ok := s.cfg.Catalog.Resolve(c.Instance); ok && r.ID == c.ID {
		return r, true
	}
	return catalog.Resolved{}, false
}

// dueTime returns when a sleeper next has something to do, or zero for never.
func (s *Service) dueTime(rec *record) time.Time {
	r, exists := s.installed(rec.ReplicaState)
	if !exists || !rec.Parked && !replicates(r) {
		return time.Time{}
	}
	at := parkTime(rec.ReplicaState, r)
	if rec.Dirty && !rec.Parked || s.owesCheck(rec) {
		at = time.Now()
	}
	if !at.IsZero() && at.Before(rec.retryAt) {
		return rec.retryAt
	}
	return at
}

// owesCheck reports whether a sleeper is to be compared with the bucket, or to take the bucket's data.
func (s *Service) owesCheck(rec *record) bool {
	if rec.Bound != 0 {
		return false
	}
	return rec.Bucket != s.Bucket() || !rec.Parked && (rec.age == older || rec.age == unchecked && !rec.askedAtRest)
}

// plan gives a sleeper its place in the agenda. One that it has is kept if that comes
// sooner, so that there are few items for each. The caller holds s.mu.
func (s *Service) plan(id name.ID) {
	rec := s.records[id]
	if rec == nil || s.keepers[id] != nil {
		return
	}
	if at := s.dueTime(rec); !at.IsZero() && (rec.dueAt.IsZero() || at.Before(rec.dueAt)) {
		rec.dueAt = at
		heap.Push(&s.agenda, item{at: at, id: id})
	}
	s.nudge()
}

func (s *Service) nudge() {
	wait.Notify(s.nudged)
}

// Changed takes note of a change to the catalog.
func (s *Service) Changed(change catalog.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, app := range change.Apps {
		s.review[app] = true
		s.nudge()
	}
	for _, n := range change.Instances {
		if r, ok := s.cfg.Catalog.Resolve(n); ok {
			s.plan(r.ID)
		}
	}
}

// Run copies and parks sleepers as that falls due, until ctx ends. Every launch
// that is running must have been adopted first.
func (s *Service) Run(ctx context.Context) {
	var looking sync.WaitGroup
	defer looking.Wait()
	looking.Go(func() { s.watchContents(ctx) })
	for {
		s.mu.Lock()
		apps := slices.Collect(maps.Keys(s.review))
		clear(s.review)
		s.mu.Unlock()
		for _, app := range apps {
			s.reviewApp(ctx, app)
			if ctx.Err() != nil { // It runs again if an upgrade is called off.
				s.Changed(catalog.Change{Apps: []name.App{app}})
			}
		}
		var next <-chan time.Time
		if wait, has := s.beginDue(); has {
			next = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.nudged:
		case <-next:
		}
	}
}

// reviewApp plans for an app's sleepers, including those that have slept since before it replicated.
func (s *Service) reviewApp(ctx context.Context, app name.App) {
	replicated := false
	for channel := range s.cfg.Catalog.Channels(app) {
		r := s.cfg.Catalog.Installed(app, channel)
		replicated = replicated || r != nil && r.Manifest.Data.Replicate
	}
	for _, i := range s.cfg.Catalog.Instances(app) {
		if !replicated && !s.ReplicaState(i.ID).Parked {
			continue
		}
		r, ok := s.cfg.Catalog.Resolve(i.Name)
		if !ok || ctx.Err() != nil {
			continue
		}
		if replicates(r) && s.ReplicaState(r.ID).ID == 0 && s.IsOnNode(r.Instance) {
			s.note(r.Instance, func(rec *record) { rec.Dirty, rec.IdleFrom = true, time.Now().UTC() })
		}
		s.mu.Lock()
		s.plan(r.ID)
		s.mu.Unlock()
	}
}

// beginDue starts the chores that are due, a few at a time, and returns how long it is until the next.
func (s *Service) beginDue() (wait time.Duration, has bool) {
	const busyPause = 10 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	for room := cap(s.slots) - len(s.slots); len(s.agenda) > 0 && !s.ending && !s.closed; {
		first := s.agenda[0]
		if wait := time.Until(first.at); wait > 0 {
			return min(wait, time.Minute), true // The wall clock may jump.
		}
		if room == 0 {
			return busyPause, true
		}
		heap.Pop(&s.agenda)
		rec := s.records[first.id]
		if rec == nil || !rec.dueAt.Equal(first.at) {
			continue
		}
		rec.dueAt = time.Time{}
		r, exists := s.installed(rec.ReplicaState)
		if at := s.dueTime(rec); !exists || at.IsZero() || at.After(time.Now()) || s.keepers[rec.ID] != nil {
			s.plan(rec.ID)
			continue
		}
		k := s.keeperOf(r)
		k.owed, room = true, room-1
		s.steer(k)
	}
	return 0, false
}
