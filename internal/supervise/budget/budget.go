// Package budget shares a node's memory and its concurrent starts among the instances that are waking.
//
// A wake waits in line for a slot. Wakes that someone is waiting for go first. Among those,
// apps take turns, so an app with many tenants cannot delay the others.
//
// If memory is limited, a wake also waits for room, which the budget makes by having idle instances
// hibernate or sleep (evict.go). A wake that has waited too long starts over the limit, because every awake instance might stay
// busy for ever.
package budget

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// slotTime is how long a start counts against the limit on concurrent starts. A start that
	// takes longer is probably waiting for something, and not using the CPU.
	slotTime = 3 * time.Second
	// Once a wake that nobody waits for has been in line for starvedAge, such wakes
	// get one slot in every starvedShare.
	starvedAge, starvedShare = 10 * time.Second, 4
	// roomTimeout is how long a wake waits, with no room coming free, before it starts over the limit.
	roomTimeout = 10 * time.Second
	// defaultFootprint is the memory that an app is assumed to need until it has been measured.
	defaultFootprint = 64 << 20
	// Until an instance is grownAge old, it is charged at least its app's footprint, since it is still growing.
	// That does not hold once it has hibernated.
	grownAge = 10 * time.Second
)

// Meter is the part of [meter.Meter] that reports the memory in use.
type Meter interface {
	Readings() map[name.Instance]meter.Reading
	Footprints() map[name.App]int64
}

// Config has a budget's limits.
type Config struct {
	Memory int64 // in bytes; zero for no limit
	Starts int   // Starts is the limit on concurrent starts.
	Meter  Meter
	// Machine returns the machine's memory now.
	Machine func() memory.Machine
}

// Budget decides when each wake may start. It is safe for concurrent use.
type Budget struct {
	cfg     Config
	changed chan struct{} // changed notifies Run.

	mu                 sync.Mutex // mu guards the rest, and the fields of every Slot.
	urgent, background line
	starting           map[*Slot]bool
	slots              slots
	blockedAt          time.Time // blockedAt is when the first in line began to lack room. It is zero if there is room.
	urgentRun          int       // urgentRun counts the urgent slots granted in a row.
	pinned             int64     // pinned is the memory that no eviction could free, as of Run's last pass.
}

// New returns a budget. The caller runs [Budget.Run].
func New(cfg Config) *Budget {
	return &Budget{cfg: cfg, changed: make(chan struct{}, 1), starting: make(map[*Slot]bool), slots: slots{byApp: make(map[name.App][]*Slot)}}
}

// Start describes a wake.
type Start struct {
	Instance name.Instance
	Urgent   <-chan struct{} // Urgent is closed once someone waits for the wake.
	// Delayed is given a sentence for the log if the wake starts over the memory limit.
	Delayed func(string)
}

// Slot is a start's place in line, and then its permission to begin.
type Slot struct {
	Start
	budget    *Budget
	since     time.Time
	line      *line
	place     *list.Element // place is nil once the start has left the line.
	granted   chan struct{}
	overLimit bool        // overLimit means that the slot was granted without room.
	expiry    *time.Timer // expiry is nil unless the start counts against the limit on concurrent starts.
}

// Await returns once a start may begin. The caller ends the slot when the launch is ready or has failed.
func (b *Budget) Await(ctx context.Context, s Start) (*Slot, error) {
	t := &Slot{Start: s, budget: b, since: time.Now(), line: &b.background, granted: make(chan struct{})}
	b.change(func() { t.line.push(t) })
	for urgent := s.Urgent; ; urgent = nil {
		select {
		case <-urgent:
			b.change(t.markUrgent)
		case <-t.granted:
			if t.overLimit {
				s.Delayed("it starts beyond the memory budget, as no other instance could sleep to make room")
			}
			return t, nil
		case <-ctx.Done():
			t.End()
			return nil, context.Cause(ctx)
		}
	}
}

// End gives up the slot. It may be called more than once.
func (t *Slot) End() {
	t.budget.change(func() {
		t.leaveLine()
		t.freeSlot()
		delete(t.budget.starting, t)
	})
}

// change runs change under the lock, and then grants every slot that can be granted.
func (b *Budget) change(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.grantAll()
	b.Notify()
}

// Notify tells the budget that a launch has begun to run, and may need room.
func (b *Budget) Notify() {
	if b.cfg.Memory != 0 {
		wait.Notify(b.changed)
	}
}

// NotifyPagedOut tells the budget that a launch has taken some swap, or has found none to take.
func (b *Budget) NotifyPagedOut() { wait.Notify(b.changed) }

// The methods below need b.mu held.

func (b *Budget) grantAll() {
	for t := b.first(); t != nil && b.slots.taken < b.cfg.Starts && b.admits(t); t = b.first() {
		b.grant(t)
	}
	for b.slots.taken >= b.cfg.Starts {
		t := b.urgent.leastDemanding(b.slots)
		yielder := b.yielderTo(t)
		if yielder == nil || !b.admits(t) {
			break
		}
		yielder.freeSlot()
		b.grant(t)
	}
	if b.first() == nil {
		b.blockedAt = time.Time{}
	}
}

// yielderTo returns a start that must give up its slot to t, or nil. Visitors to an app that has no slot
// must not wait behind an app with more starts, because all of those starts may hang.
func (b *Budget) yielderTo(t *Slot) (yielder *Slot) {
	if t == nil {
		return nil
	}
	most := 1
	for app, held := range b.slots.byApp {
		if starts := len(held) + b.urgent.count(app); starts > most && starts > b.urgent.count(t.app()) {
			yielder, most = held[0], starts
		}
	}
	return yielder
}

func (b *Budget) grant(t *Slot) {
	b.urgentRun++
	if t.line != &b.urgent {
		b.urgentRun = 0
	}
	t.line.moveToBack(t.app())
	t.leaveLine()
	if !t.overLimit {
		b.blockedAt = time.Time{}
	}
	b.slots.take(t)
	b.starting[t] = true
	t.expiry = time.AfterFunc(slotTime, func() { b.change(t.freeSlot) })
	close(t.granted)
}

func (t *Slot) markUrgent() {
	if t.place != nil {
		t.leaveLine()
		t.line = &t.budget.urgent
		t.line.push(t)
	}
}

func (t *Slot) leaveLine() {
	if t.place != nil {
		t.line.remove(t)
	}
}

func (t *Slot) freeSlot() {
	if t.expiry != nil {
		t.expiry.Stop()
		t.expiry = nil
		t.budget.slots.free(t)
	}
}

func (t *Slot) app() name.App { return t.Instance.App() }

// first returns the start that is next in line, or nil.
func (b *Budget) first() *Slot {
	urgent, other := b.urgent.next(b.slots), b.background.next(b.slots)
	if urgent == nil || other != nil && time.Since(other.since) >= starvedAge && b.urgentRun >= starvedShare-1 {
		return other
	}
	return urgent
}

// admits reports whether t may start as far as memory goes: there is room for
// it, or waiting for room is useless.
func (b *Budget) admits(t *Slot) bool {
	if b.cfg.Memory == 0 {
		return true
	}
	l := b.ledger()
	if _, runs := l.charges[t.Instance]; runs || l.total == 0 || l.total+l.needOf(t.Instance) <= b.cfg.Memory {
		return true
	}
	if b.blockedAt.IsZero() {
		b.blockedAt = time.Now()
	}
	hopeless := b.pinned > 0 && b.pinned+l.needOf(t.Instance) > b.cfg.Memory
	t.overLimit = hopeless || min(time.Since(b.blockedAt), time.Since(t.since)) >= roomTimeout
	return t.overLimit
}

// ledger is the memory that each instance is charged for.
type ledger struct {
	charges    map[name.Instance]int64
	total      int64
	footprints map[name.App]int64
	unknown    int64 // unknown is the footprint of an app that has not been measured.
}

func (l ledger) needOf(n name.Instance) int64 {
	if bytes, measured := l.footprints[n.App()]; measured {
		return bytes
	}
	return l.unknown
}

func (b *Budget) ledger() ledger {
	l := ledger{charges: make(map[name.Instance]int64), footprints: b.cfg.Meter.Footprints(), unknown: min(defaultFootprint, b.cfg.Memory/4)}
	for n, r := range b.cfg.Meter.Readings() {
		l.charges[n] = r.Bytes
		if time.Since(r.Since) < grownAge && r.Swapped == 0 {
			l.charges[n] = max(r.Bytes, l.needOf(n))
		}
	}
	for t := range b.starting {
		l.charges[t.Instance] = max(l.charges[t.Instance], l.needOf(t.Instance))
	}
	for _, bytes := range l.charges {
		l.total += bytes
	}
	return l
}

// wanted returns the memory that the next starts need, counting as many as may start at once.
func (b *Budget) wanted(l ledger) (bytes int64) {
	counted := 0
	for _, waiting := range []*line{&b.urgent, &b.background} {
		for t := range waiting.all {
			if counted == b.cfg.Starts {
				return bytes
			}
			bytes += l.needOf(t.Instance)
			counted++
		}
	}
	return bytes
}
