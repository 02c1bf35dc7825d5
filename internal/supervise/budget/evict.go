package budget

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

const (
	// The budget looks for instances to evict every busyPoll while wakes wait, and
	// otherwise every idlePoll while anything runs.
	busyPoll, idlePoll = 50 * time.Millisecond, time.Second
	// One part in spareShare of the limit is kept free, so that most wakes need not wait.
	spareShare = 10
	// Under memory pressure on the machine, one instance is evicted per
	// pressurePause, because the pressure figure is slow to show the effect.
	pressurePause = 2 * time.Second

	// For the first hibernateGrace of a shortage, no app is stopped for memory that one which has just been used could
	// soon give by hibernating. After that it is taken to be in steady use.
	hibernateGrace = 3 * time.Second

	// While swap is short, at most swapBatch hibernators are on their way to sleep at once.
	swapBatch = 2

	// An instance can be evicted only after minIdle without a visitor, and minStay after it became ready.
	minIdle, minStay = time.Second, 2 * time.Second
	// An instance that wakes again within returnTime of its eviction may stay twice as long as before, up to
	// maxStay. maxStay is less than roomTimeout, so two instances that do not fit together take turns, but
	// slowly.
	returnTime, maxStay = 30 * time.Second, 8 * time.Second
)

// Supervisor is the part of [supervisor.Supervisor] that evicts.
type Supervisor interface {
	Residents() []supervisor.Resident
	Evict(name.Instance)
	Hibernate(name.Instance)
}

// evictor is the state of one call to Run.
type evictor struct {
	*Budget
	supervisor Supervisor
	evictions  map[name.Instance]eviction // recent evictions only
	shortSince time.Time                  // shortSince is when the present shortage began. It is zero if there is none.
	relievedAt time.Time                  // relievedAt is the time of the last eviction for memory pressure.
}

type eviction struct {
	at   time.Time
	stay time.Duration // stay is how long the instance had been allowed to stay.
}

// Run evicts instances as needed until ctx ends. It uses no CPU while nothing runs. If
// memory is not limited, it does nothing but keep swap from filling up.
func (b *Budget) Run(ctx context.Context, s Supervisor) {
	e := evictor{Budget: b, supervisor: s, evictions: make(map[name.Instance]eviction)}
	for {
		select {
		case <-b.changed: // This pass covers the notification.
		default:
		}
		pause := e.pass()
		next, changed := time.After(pause), b.changed
		if pause == 0 {
			next = nil
		}
		if pause == busyPoll {
			changed = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-next:
		}
	}
}

// pass evicts what it must now, and returns the pause before the next pass, or zero to wait for a notification.
func (e *evictor) pass() (pause time.Duration) {
	machine := e.cfg.Machine()
	if machine.IsSwapShort() && e.freeSwap(machine.SwapShortfall()) {
		pause = idlePoll
	}
	if e.cfg.Memory == 0 {
		return pause
	}
	residents := e.supervisor.Residents()
	e.mu.Lock()
	e.pinned = e.ledger().pinned(residents)
	e.grantAll()
	l := e.ledger()
	wanted := e.wanted(l)
	e.mu.Unlock()

	e.makeRoom(l, wanted, residents, machine.IsShort())
	switch {
	case wanted > 0:
		return busyPoll
	case len(l.charges) > 0 || len(residents) > 0:
		return idlePoll
	}
	return pause
}

// freeSwap has the hibernators that have been idle longest go to sleep, a few at a time, until
// that will free enough swap. It reports whether there are any, and so whether to look again.
func (e *evictor) freeSwap(shortfall int64) (again bool) {
	residents, readings, turns := byIdleness(e.supervisor.Residents()), e.cfg.Meter.Readings(), swapBatch
	countAsLeaving := func(r supervisor.Resident) {
		shortfall -= readings[r.Instance].Swapped
		turns--
	}
	for _, r := range residents {
		if r.Leaving && readings[r.Instance].Swapped > 0 {
			countAsLeaving(r)
		}
	}
	for _, r := range residents {
		again = again || r.Hibernating
		if r.Hibernating && r.Evictable && !r.Leaving && turns > 0 && shortfall > 0 {
			e.supervisor.Evict(r.Instance)
			countAsLeaving(r)
		}
	}
	return again
}

// byIdleness sorts residents with the least recently used first, and returns them.
func byIdleness(residents []supervisor.Resident) []supervisor.Resident {
	slices.SortFunc(residents, func(a, b supervisor.Resident) int { return a.IdleSince.Compare(b.IdleSince) })
	return residents
}

func (l ledger) pinned(residents []supervisor.Resident) (bytes int64) {
	for _, r := range residents {
		if r.Pinned && !r.Leaving {
			bytes += l.charges[r.Instance]
		}
	}
	return bytes
}

// shortage is how much memory is in use, less what is on its way to being free.
type shortage struct {
	used, wanted int64 // used includes wanted, which is what the next starts need
	pressed      bool  // the machine is under pressure, so one instance must yield whatever the limit
}

// makeRoom has idle instances give their memory back, least recently used first, until enough is on its way to being
// free. Those that can hibernate do so first. Then others sleep, and last the hibernators, which have little to give.
func (e *evictor) makeRoom(l ledger, wanted int64, residents []supervisor.Resident, pressed bool) {
	maps.DeleteFunc(e.evictions, func(_ name.Instance, old eviction) bool { return time.Since(old.at) > 2*returnTime })
	s := shortage{used: l.total + wanted, wanted: wanted, pressed: pressed && time.Since(e.relievedAt) >= pressurePause && len(l.charges) > 0}
	var staying []supervisor.Resident
	for _, r := range byIdleness(residents) {
		if r.Leaving || r.PagingOut {
			s.used -= l.charges[r.Instance]
		} else {
			staying = append(staying, r)
		}
	}
	switch {
	case !pressed && !e.mustYield(s, false):
		e.shortSince = time.Time{}
	case e.shortSince.IsZero():
		e.shortSince = time.Now()
	}
	for _, isOfKind := range []func(supervisor.Resident) bool{
		func(r supervisor.Resident) bool { return r.CanHibernate },
		func(r supervisor.Resident) bool { return r.Evictable && !r.CanHibernate && !r.Hibernating },
		func(r supervisor.Resident) bool { return r.Evictable && r.Hibernating && s.used > e.cfg.Memory },
	} {
		for n, r := range staying {
			if isOfKind(r) && e.mustYield(s, n == len(staying)-1 && !r.CanHibernate) {
				e.yield(r, l.charges[r.Instance], &s)
			}
		}
	}
}

// mustYield reports whether another instance has to give its memory back. The most recently used instance sleeps only for
// a wake that needs its memory. It does not to keep the spare share free, or for being over the limit by itself.
func (e *evictor) mustYield(s shortage, isLatest bool) bool {
	limit := e.cfg.Memory
	return s.pressed || s.used > limit-limit/spareShare && !isLatest || s.used > limit && s.wanted > 0
}

// yield has an instance hibernate or sleep, unless it has been used too lately, and takes its charge off the shortage.
func (e *evictor) yield(r supervisor.Resident, charge int64, s *shortage) {
	stay := e.stayOf(r)
	switch isDue := time.Since(r.IdleSince) >= minIdle && time.Since(r.ReadyAt) >= stay; {
	case r.CanHibernate && isDue:
		e.supervisor.Hibernate(r.Instance)
	case r.CanHibernate && time.Since(e.shortSince) < hibernateGrace:
		s.used -= charge
		s.pressed = false
		return
	case isDue && !r.CanHibernate:
		e.supervisor.Evict(r.Instance)
		e.evictions[r.Instance] = eviction{at: time.Now(), stay: stay}
	default:
		return
	}
	s.used -= charge
	if s.pressed {
		e.relievedAt, s.pressed = time.Now(), false
	}
}

// stayOf returns how long an instance may stay awake, after it is ready, before it can be evicted.
func (e *evictor) stayOf(r supervisor.Resident) time.Duration {
	if last, evicted := e.evictions[r.Instance]; evicted && r.ReadyAt.After(last.at) && r.ReadyAt.Sub(last.at) < returnTime {
		return backoff.Next(last.stay, minStay, maxStay)
	}
	return minStay
}
