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
}

// evictor is the state of one call to Run.
type evictor struct {
	*Budget
	supervisor Supervisor
	evictions  map[name.Instance]eviction // recent evictions only
	relievedAt time.Time                  // relievedAt is the time of the last eviction for memory pressure.
}

type eviction struct {
	at   time.Time
	stay time.Duration // stay is how long the instance had been allowed to stay.
}

// Run evicts instances as needed until ctx ends. It uses no CPU while nothing
// runs, and returns at once if memory is not limited.
func (b *Budget) Run(ctx context.Context, s Supervisor) {
	for e := (evictor{Budget: b, supervisor: s, evictions: make(map[name.Instance]eviction)}); b.cfg.Memory != 0; {
		select {
		case <-b.changed: // This pass covers the notification.
		default:
		}
		residents := s.Residents()
		b.mu.Lock()
		b.pinned = b.ledger().pinned(residents)
		b.grantAll()
		l := b.ledger()
		wanted := b.wanted(l)
		b.mu.Unlock()

		e.makeRoom(l, wanted, residents)
		next, changed := time.After(idlePoll), b.changed
		if wanted > 0 {
			next, changed = time.After(busyPoll), nil
		} else if len(l.charges) == 0 && len(residents) == 0 {
			next = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-next:
		}
	}
}

func (l ledger) pinned(residents []supervisor.Resident) (bytes int64) {
	for _, r := range residents {
		if r.Pinned && !r.Leaving {
			bytes += l.charges[r.Instance]
		}
	}
	return bytes
}

// makeRoom evicts idle instances, least recently used first, until enough memory is on its way to being free.
func (e *evictor) makeRoom(l ledger, wanted int64, residents []supervisor.Resident) {
	maps.DeleteFunc(e.evictions, func(_ name.Instance, old eviction) bool { return time.Since(old.at) > 2*returnTime })
	limit, used := e.cfg.Memory, l.total+wanted
	short := time.Since(e.relievedAt) >= pressurePause && len(l.charges) > 0 && e.cfg.IsShort()
	if used <= limit-limit/spareShare && !short {
		return
	}
	staying := slices.DeleteFunc(slices.Clone(residents), func(r supervisor.Resident) bool {
		if r.Leaving {
			used -= l.charges[r.Instance]
		}
		return r.Leaving
	})
	slices.SortFunc(staying, func(a, b supervisor.Resident) int { return a.IdleSince.Compare(b.IdleSince) })
	for n, r := range staying {
		// The most recently used instance is evicted only for a wake that needs its memory. It is not
		// evicted to keep the spare share free, or for being over the limit by itself.
		crowded := used > limit-limit/spareShare && n < len(staying)-1 || used > limit && wanted > 0
		if stay := e.stayOf(r); (crowded || short) && r.Evictable && time.Since(r.IdleSince) >= minIdle && time.Since(r.ReadyAt) >= stay {
			e.supervisor.Evict(r.Instance)
			e.evictions[r.Instance], used = eviction{at: time.Now(), stay: stay}, used-l.charges[r.Instance]
			if short {
				e.relievedAt, short = time.Now(), false
			}
		}
	}
}

// stayOf returns how long an instance may stay awake, after it is ready, before it can be evicted.
func (e *evictor) stayOf(r supervisor.Resident) time.Duration {
	if last, evicted := e.evictions[r.Instance]; evicted && r.ReadyAt.After(last.at) && r.ReadyAt.Sub(last.at) < returnTime {
		return backoff.Next(last.stay, minStay, maxStay)
	}
	return minStay
}
