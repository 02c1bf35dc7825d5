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

// batch is a change to the timers, made under the service's lock. It reaches
// the journal as one entry, in the order in which batches were made.
type batch struct {
	*Service
	now     time.Time
	changes []journal.TimerChange
	entry   journal.Entry // for what goes with the changes
	err     error         // set by end if the journal's queue is full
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
	wait.Notify(b.moved)
}

// obtain returns an instance's timer of that kind and name, making it if need be.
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
	// Thousands of tenants have the same few names.
	stored.Kind = intern(stored.Kind)
	stored.Name = intern(stored.Name)
	stored.Spec = intern(stored.Spec)
	t := b.obtain(i, stored.Kind, stored.Name)
	t.Timer = stored
	if t.Kind == journal.Alarm && t.Last != 0 {
		t.Next, t.Last = t.Last, 0 // It rings again, as the launch that it woke may have gone.
	}
	b.place(t)
	return t
}

func intern[S ~string](s S) S { return unique.Make(s).Value() }

// set arms t afresh for the occurrence at, to be tried at next.
func (b *batch) set(t *timer, at, next time.Time) {
	t.At = at.UnixMilli()
	t.Next = next.UnixMilli()
	t.Sent = 0
	t.Attempts = 0
	t.changed = t.out
	t.deleted = false
	t.unreached = false
	b.store(t)
}

// store places t by its Next and writes it down.
func (b *batch) store(t *timer) {
	b.place(t)
	if t.Kind != journal.Warm {
		b.write(t, false)
	}
}

func (b *batch) write(t *timer, deleted bool) {
	b.changes = append(b.changes, journal.TimerChange{Instance: t.owner.id, Timer: t.Timer, Delete: deleted})
	if b.cfg.Replicator != nil {
		b.cfg.Replicator.TimersChanged(t.owner.name)
	}
}

func (b *batch) place(t *timer) {
	b.due.remove(t)
	if !t.out {
		heap.Push(&b.due, t)
	}
}

// delete disarms t. One that is out is forgotten when it comes back.
func (b *batch) delete(t *timer) {
	if !t.deleted && t.Kind != journal.Warm {
		b.write(t, true)
	}
	b.due.remove(t)
	t.deleted, t.changed = true, t.out
	if t.out {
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
