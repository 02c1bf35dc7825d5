// Package budget shares out a node's memory and its starts.
//
// A wake waits for its turn: first those that somebody waits for, and among those the apps
// take turns, so that one with many tenants holds up no other. With a limit on memory it also waits for room, which the budget makes by having idle instances sleep early.
// The limit yields before a wake starves, as all that is awake may be busy for ever.
package budget

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/supervise/meter"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// turnTime is how long a start counts against the others. One that takes longer is waiting, more than it is working.
	turnTime = 3 * time.Second
	// Wakes that nobody waits for get one turn in ripeShare, once they have waited for ripeAge.
	ripeAge, ripeShare = 10 * time.Second, 4
	// A wake starts without room once it has waited for roomPatience, and no room has come up in that time.
	roomPatience = 10 * time.Second
	// guess is what an app is taken to need until it has been measured.
	guess = 64 << 20
	// An instance counts for at least its app's footprint until it is grownAge old.
	grownAge = 10 * time.Second
)

// Meter is the part of [meter.Meter] that says what instances take.
type Meter interface {
	Readings() map[name.Instance]meter.Reading
	Footprints() map[name.App]int64
}

// Config holds a budget's limits.
type Config struct {
	Memory int64 // in bytes; zero for no limit
	Starts int   // at once
	Meter  Meter
	// IsShort reports whether the machine is under pressure for memory.
	IsShort func() bool
}

// Budget is safe for concurrent use.
type Budget struct {
	cfg     Config
	stirred chan struct{} // has a token when Run has something new to look at

	mu           sync.Mutex // guards the rest, and the turns
	urgent, rest line
	starting     map[*Slot]bool
	slots        slots
	blockedAt    time.Time // since when the line has lacked room; zero if it does not
	urgentRun    int       // how many urgent turns in a row have been granted
	pinned       int64     // the memory that no eviction could free, when Run last looked
}

// New returns a budget. The caller runs [Budget.Run].
func New(cfg Config) *Budget {
	return &Budget{cfg: cfg, stirred: make(chan struct{}, 1), starting: make(map[*Slot]bool), slots: slots{held: make(map[name.App][]*Slot)}}
}

// Start is a wake.
type Start struct {
	Instance name.Instance
	Urgent   <-chan struct{} // closed once somebody waits for it
	// Delayed gets a sentence if it starts without room.
	Delayed func(string)
}

// Slot is a start's place in line, and then its leave to begin.
type Slot struct {
	Start
	budget  *Budget
	since   time.Time
	line    *line
	place   *list.Element // nil once it has left the line
	granted chan struct{}
	crowded bool        // it was granted without room
	slot    *time.Timer // nil unless it has one
}

// Await returns once a start may begin. The caller ends the turn when that is ready, or has failed.
func (b *Budget) Await(ctx context.Context, s Start) (*Slot, error) {
	t := &Slot{Start: s, budget: b, since: time.Now(), line: &b.rest, granted: make(chan struct{})}
	b.change(func() { t.line.push(t) })
	for urgent := s.Urgent; ; urgent = nil {
		select {
		case <-urgent:
			b.change(t.hasten)
		case <-t.granted:
			if t.crowded {
				s.Delayed("it starts beyond the memory budget, as no other instance could sleep to make room")
			}
			return t, nil
		case <-ctx.Done():
			t.End()
			return nil, context.Cause(ctx)
		}
	}
}

// End may be repeated.
func (t *Slot) End() {
	t.budget.change(func() {
		t.leaveLine()
		t.freeSlot()
		delete(t.budget.starting, t)
	})
}

// change makes a change, and then lets through all that may start.
func (b *Budget) change(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.grantAll()
	b.Notify()
}

// Notify says that a launch has begun to run, which the budget may have to make room for.
func (b *Budget) Notify() {
	if b.cfg.Memory != 0 {
		wait.Notify(b.stirred)
	}
}

// The methods below need b.mu held.

func (b *Budget) grantAll() {
	for t := b.first(); t != nil && b.slots.taken < b.cfg.Starts && b.admits(t); t = b.first() {
		b.grant(t)
	}
	for b.slots.taken >= b.cfg.Starts {
		t := b.urgent.modest(b.slots)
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

// yielderTo returns a start that must give its slot to t, or nil. Visitors to an app that has
// no slot do not wait for an app that has more starts, all of which may hang.
func (b *Budget) yielderTo(t *Slot) (yielder *Slot) {
	if t == nil {
		return nil
	}
	most := 1
	for app, held := range b.slots.held {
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
	if !t.crowded {
		b.blockedAt = time.Time{}
	}
	b.slots.take(t)
	b.starting[t] = true
	t.slot = time.AfterFunc(turnTime, func() { b.change(t.freeSlot) })
	close(t.granted)
}

func (t *Slot) hasten() {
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
	if t.slot != nil {
		t.slot.Stop()
		t.slot = nil
		t.budget.slots.free(t)
	}
}

func (t *Slot) app() name.App { return t.Instance.App() }

// first returns the next to start, or nil.
func (b *Budget) first() *Slot {
	urgent, other := b.urgent.next(b.slots), b.rest.next(b.slots)
	if urgent == nil || other != nil && time.Since(other.since) >= ripeAge && b.urgentRun >= ripeShare-1 {
		return other
	}
	return urgent
}

// admits reports whether there is room for the first in line, or no use in its waiting for that.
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
	t.crowded = hopeless || min(time.Since(b.blockedAt), time.Since(t.since)) >= roomPatience
	return t.crowded
}

// ledger is what each instance counts for.
type ledger struct {
	charges    map[name.Instance]int64
	total      int64
	footprints map[name.App]int64
	unknown    int64 // stands in for a footprint
}

func (l ledger) needOf(n name.Instance) int64 {
	if bytes, measured := l.footprints[n.App()]; measured {
		return bytes
	}
	return l.unknown
}

func (b *Budget) ledger() ledger {
	l := ledger{charges: make(map[name.Instance]int64), footprints: b.cfg.Meter.Footprints(), unknown: min(guess, b.cfg.Memory/4)}
	for n, r := range b.cfg.Meter.Readings() {
		l.charges[n] = r.Bytes
		if time.Since(r.Since) < grownAge {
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

// wanted returns the memory that the first few in line need.
func (b *Budget) wanted(l ledger) (bytes int64) {
	counted := 0
	for _, waiting := range []*line{&b.urgent, &b.rest} {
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
