package timers

import (
	"container/heap"
	"slices"
	"time"
	"unique"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// batch is a change to the timers, made under the service's lock. Each batch is one
// journal entry, and the entries are in the order of the batches.
type batch struct {
	*Service
	now     time.Time
	changes []journal.TimerChange
	entry   journal.Entry // entry carries anything that must be written together with the changes.
	err     error         // err is set by end if the journal's queue is full.
}

func (s *Service) begin() *batch {
	s.mu.Lock()
	return &batch{Service: s, now: s.cfg.Now()}
}

func (b *batch) end() {
	defer b.mu.Unlock()
	b.entry.Timers = b.changes
	if len(b.changes) > 0 || b.entry.Run != nil {
		b.err = b.cfg.Journal.Append(b.entry)
	}
	wait.Notify(b.changed)
}

// obtain returns an instance's timer of that kind and name, and creates it if it does not exist.
func (b *batch) obtain(i *catalog.Instance, kind journal.TimerKind, name string) *timer {
	if t := b.find(i.ID, kind, name); t != nil {
		return t
	}
	o := b.owners[i.ID]
	if o == nil {
		o = &owner{id: i.ID, name: i.Name}
		b.owners[i.ID] = o
	}
	t := &timer{Timer: journal.Timer{Kind: kind, Name: name}, owner: o, index: -1}
	o.timers = append(o.timers, t)
	return t
}

func (b *batch) load(i *catalog.Instance, stored journal.Timer) *timer {
	// Intern the strings, because thousands of tenants have the same few.
	stored.Kind = intern(stored.Kind)
	stored.Name = intern(stored.Name)
	stored.Spec = intern(stored.Spec)
	t := b.obtain(i, stored.Kind, stored.Name)
	t.Timer = stored
	if t.Kind == journal.Alarm && t.Last != 0 {
		t.Next, t.Last = t.Last, 0 // The alarm fires again, because the launch that it woke may be gone.
	}
	b.place(t)
	return t
}

func intern[S ~string](s S) S { return unique.Make(s).Value() }

// set arms t for a new occurrence at, with its first attempt at next.
func (b *batch) set(t *timer, at, next time.Time) {
	t.At = at.UnixMilli()
	t.Next = next.UnixMilli()
	t.Sent = 0
	t.Attempts = 0
	t.changed = t.delivering
	t.deleted = false
	t.unreached = false
	b.store(t)
}

// store puts t in the heap and writes it to the journal.
func (b *batch) store(t *timer) {
	b.place(t)
	if t.Kind != journal.Warm {
		b.write(t, false)
	}
}

func (b *batch) write(t *timer, deleted bool) {
	b.changes = append(b.changes, journal.TimerChange{Instance: t.owner.id, Timer: t.Timer, Delete: deleted})
	if b.cfg.Mirror != nil {
		b.cfg.Mirror.TimersChanged(t.owner.name)
	}
}

func (b *batch) place(t *timer) {
	b.due.remove(t)
	if !t.delivering {
		heap.Push(&b.due, t)
	}
}

// delete disarms t. A timer that is being delivered is forgotten when its delivery ends.
func (b *batch) delete(t *timer) {
	if !t.deleted && t.Kind != journal.Warm {
		b.write(t, true)
	}
	b.due.remove(t)
	t.deleted, t.changed = true, t.delivering
	if t.delivering {
		return
	}
	o := t.owner
	o.timers = slices.DeleteFunc(o.timers, func(other *timer) bool { return other == t })
	if len(o.timers) == 0 {
		delete(b.owners, o.id)
	}
}

func (b *batch) deleteAll(id name.ID) {
	for _, t := range slices.Clone(b.timersOf(id)) {
		b.delete(t)
	}
}
