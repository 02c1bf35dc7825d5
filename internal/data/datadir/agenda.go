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

// agenda is a heap of the times at which sleeping instances need a copy, a check or parking. An
// item whose time no longer equals its record's dueAt is stale, and is skipped.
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

// installed looks up the instance that a replica state describes. It reports
// false if the instance has been removed.
func (s *Service) installed(c journal.ReplicaState) (catalog.Resolved, bool) {
	if r, ok := s.cfg.Catalog.Resolve(c.Instance); ok && r.ID == c.ID {
		return r, true
	}
	return catalog.Resolved{}, false
}

// dueTime returns when a sleeping instance next needs a background task, or zero for never.
func (s *Service) dueTime(rec *record) time.Time {
	r, exists := s.installed(rec.ReplicaState)
	if !exists || !rec.Parked && !replicates(r) {
		return time.Time{}
	}
	at := parkTime(rec.ReplicaState, r)
	if rec.Dirty && !rec.Parked || s.needsCheck(rec) {
		at = time.Now()
	}
	if !at.IsZero() && at.Before(rec.retryAt) {
		return rec.retryAt
	}
	return at
}

// needsCheck reports whether a sleeping instance must be compared with the
// bucket, or restored from the bucket's newer data.
func (s *Service) needsCheck(rec *record) bool {
	if rec.Bound != 0 {
		return false
	}
	return rec.Bucket != s.Bucket() || !rec.Parked && (rec.age == older || rec.age == unchecked && !rec.checkedAtRest)
}

// plan puts a sleeping instance on the agenda. An existing item is kept if it comes
// sooner, so that each instance has few items. The caller holds Records.mu.
func (s *Service) plan(id name.ID) {
	rec := s.records[id]
	if rec == nil || s.handles[id] != nil {
		return
	}
	if at := s.dueTime(rec); !at.IsZero() && (rec.dueAt.IsZero() || at.Before(rec.dueAt)) {
		rec.dueAt = at
		heap.Push(&s.agenda, item{at: at, id: id})
	}
	s.notify()
}

func (s *Service) notify() {
	wait.Notify(s.notified)
}

// Changed plans again for the apps and instances that a change to the catalog names.
func (s *Service) Changed(change catalog.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, app := range change.Apps {
		s.review[app] = true
		s.notify()
	}
	for _, n := range change.Instances {
		if r, ok := s.cfg.Catalog.Resolve(n); ok {
			s.plan(r.ID)
		}
	}
}

// Run copies and parks sleeping instances when they are due, and watches for instances' first
// files, until ctx ends. Every running launch must have been adopted first.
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
			if ctx.Err() != nil { // The review was cut short. Run is called again if an upgrade is cancelled, and must repeat it.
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
		case <-s.notified:
		case <-next:
		}
	}
}

// reviewApp plans for an app's sleeping instances, including any that fell
// asleep before the app turned replication on.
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

// beginDue starts the tasks that are due, a few at a time, and returns how long it is until the next task.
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
		if at := s.dueTime(rec); !exists || at.IsZero() || at.After(time.Now()) || s.handles[rec.ID] != nil {
			s.plan(rec.ID)
			continue
		}
		h := s.handleOf(r)
		h.needsSync, room = true, room-1
		s.reconcile(h)
	}
	return 0, false
}
