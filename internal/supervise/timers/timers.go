// Package timers keeps a node's schedules, once timers and alarms in one heap, and delivers
// each at least once, even across crashes. Read run.go first, for the loop.
//
// A stored timer names its pending occurrence, and advances only once that occurrence has been
// delivered. So a crash can repeat a tick, with the same time, but cannot lose one.
package timers

import (
	"cmp"
	"container/heap"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/schedule"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Config has the dependencies of a [Service].
type Config struct {
	Catalog catalog.Part
	Journal Journal
	Mirror  StateMirror // nil outside a cluster
	// Paused keeps every timer from coming due. They can still be listed, set and run by hand.
	Paused bool
	// Wakes is how many instances may be woken for timers at once.
	Wakes int
	Now   func() time.Time // the wall clock
	// Predecessor is nil unless this process has taken over in an upgrade.
	Predecessor Predecessor
}

// Journal stores timers durably. See [journal.Journal].
type Journal interface {
	Timers(ctx context.Context, each func(name.ID, journal.Timer)) error
	Append(journal.Entry) error
	Flush(context.Context) error
}

// StateMirror copies the timers of instances with failover to the cluster.
type StateMirror interface {
	// TimersChanged must not block.
	TimersChanged(name.Instance)
	// AwaitTimers returns once r's current timers have been copied. It returns at
	// once for an instance without failover.
	AwaitTimers(context.Context, catalog.Resolved) error
}

// Service keeps a node's timers.
type Service struct {
	cfg     Config
	changed chan struct{} // changed notifies Run that the earliest due time may have changed.

	mu        sync.Mutex // mu guards the rest, and every timer. While it is held, only the journal and the mirror are called.
	due       dueHeap
	owners    map[name.ID]*owner
	sent      map[*timer]Occurrence // sent has the ticks that apps have been sent and have not answered.
	successor chan Ended            // successor takes the results of those ticks. It is nil until HandOver.
}

// owner is an instance that has timers.
type owner struct {
	id      name.ID
	name    name.Instance
	timers  []*timer
	backlog *backlog // nil while no timer is due
}

type timer struct {
	journal.Timer
	owner *owner
	spec  *schedule.Spec // spec is set only for a schedule.
	index int32          // index is the timer's position in the heap, or -1.

	// delivering means that a delivery is in progress. The timer is then out of the
	// heap, so it never overlaps itself.
	delivering bool
	changed    bool // changed means that the timer was set again or deleted during its delivery.
	deleted    bool
	unreached  bool // unreached means that the last attempt did not reach the app.
}

// Open loads the stored timers. Every instance must be declared before [Service.Run].
func Open(ctx context.Context, cfg Config) (*Service, error) {
	s := &Service{cfg: cfg, changed: make(chan struct{}, 1), owners: make(map[name.ID]*owner), sent: make(map[*timer]Occurrence)}
	stored := make(map[name.ID][]journal.Timer)
	if err := cfg.Journal.Timers(ctx, func(id name.ID, t journal.Timer) { stored[id] = append(stored[id], t) }); err != nil {
		return nil, err
	}
	b := s.begin()
	defer b.end()
	for _, app := range cfg.Catalog.Apps() {
		for _, i := range cfg.Catalog.Instances(app) {
			for _, t := range stored[i.ID] {
				b.load(i, t)
			}
			delete(stored, i.ID)
		}
	}
	for id, orphans := range stored {
		for _, t := range orphans {
			b.changes = append(b.changes, journal.TimerChange{Instance: id, Timer: t, Delete: true})
		}
	}
	return s, nil
}

// Earliest returns an instance's earliest armed timer, overdue ones included.
func (s *Service) Earliest(id name.ID) (earliest lifecycle.Timers) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var first *timer
	for _, t := range s.timersOf(id) {
		if !t.deleted && (first == nil || t.dueAt() < first.dueAt()) {
			first = t
		}
	}
	if first == nil || s.cfg.Paused {
		return earliest
	}
	return lifecycle.Timers{Due: time.UnixMilli(first.dueAt()), What: describe(first.Kind, first.Name)}
}

// dueAt returns Next, except that an alarm that has woken its instance stays due until its deadline.
func (t *timer) dueAt() int64 {
	if t.Kind == journal.Alarm && t.Last != 0 {
		return t.Last
	}
	return t.Next
}

func describe(kind journal.TimerKind, name string) string {
	switch kind {
	case journal.Once:
		return "timer " + name
	case journal.Alarm:
		return "its alarm"
	case journal.Warm:
		return "its warm period"
	case journal.Schedule:
	}
	return "schedule " + name
}

// List returns an instance's timers, soonest first.
func (s *Service) List(id name.ID) (all []journal.Timer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.timersOf(id) {
		if !t.deleted && t.Kind != journal.Warm {
			all = append(all, t.Timer)
		}
	}
	slices.SortFunc(all, func(a, b journal.Timer) int { return cmp.Or(cmp.Compare(a.Next, b.Next), cmp.Compare(a.Name, b.Name)) })
	return all
}

func (s *Service) timersOf(id name.ID) []*timer {
	if o := s.owners[id]; o != nil {
		return o.timers
	}
	return nil
}

// find returns a timer, or nil. It also finds a timer that has been deleted during its delivery.
func (s *Service) find(id name.ID, kind journal.TimerKind, name string) *timer {
	for _, t := range s.timersOf(id) {
		if t.Kind == kind && t.Name == name {
			return t
		}
	}
	return nil
}

// dueHeap is a [heap.Interface] of timers by Next.
type dueHeap []*timer

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(i, j int) bool { return h[i].Next < h[j].Next }

func (h dueHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = int32(i), int32(j)
}

func (h *dueHeap) Push(x any) {
	x.(*timer).index = int32(len(*h))
	*h = append(*h, x.(*timer))
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	t.index = -1
	(*h)[last] = nil
	*h = (*h)[:last]
	return t
}

func (h *dueHeap) remove(t *timer) {
	if t.index >= 0 {
		heap.Remove(h, int(t.index))
	}
}
