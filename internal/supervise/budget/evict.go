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
	// The budget looks this often while wakes wait, and this often while anything runs.
	busyPoll, idlePoll = 50 * time.Millisecond, time.Second
	// It keeps this share of the limit free, so that most wakes need not wait.
	spareShare = 10
	// Under the machine's pressure it evicts one instance in this time, as the pressure is slow to show the relief.
	pressurePause = 2 * time.Second

	// An instance is evicted only after minIdle with no visitor, and minStay since it got ready.
	minIdle, minStay = time.Second, 2 * time.Second
	// If it comes back within returnTime of an eviction, it stays twice as long as it did, up to maxStay.
	// That is under roomPatience, so two that do not fit together take turns, but seldom.
	returnTime, maxStay = 30 * time.Second, 8 * time.Second
)

// Supervisor is the part of [supervisor.Supervisor] that evicts.
type Supervisor interface {
	Residents() []supervisor.Resident
	Evict(name.Instance)
}

// evictor is one call of Run.
type evictor struct {
	*Budget
	supervisor Supervisor
	evictions  map[name.Instance]eviction // the recent ones
	relievedAt time.Time                  // of the machine's pressure
}

type eviction struct {
	at   time.Time
	stay time.Duration // that it was owed
}

// Run makes room until ctx ends. It does nothing while nothing runs, and with no limit returns at once.
func (b *Budget) Run(ctx context.Context, s Supervisor) {
	for e := (evictor{Budget: b, supervisor: s, evictions: make(map[name.Instance]eviction)}); b.cfg.Memory != 0; {
		select {
		case <-b.stirred: // This look covers it.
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
		next, stirred := time.After(idlePoll), b.stirred
		if wanted > 0 {
			next, stirred = time.After(busyPoll), nil
		} else if len(l.charges) == 0 && len(residents) == 0 {
			next = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-stirred:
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

// makeRoom evicts the least recently used of those that are idle, until enough is on its way to being free.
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
		// The latest to be used does not go merely to keep some free, nor for being too large by itself.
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

// stayOf returns how long an instance may stay once it is ready.
func (e *evictor) stayOf(r supervisor.Resident) time.Duration {
	if last, evicted := e.evictions[r.Instance]; evicted && r.ReadyAt.After(last.at) && r.ReadyAt.Sub(last.at) < returnTime {
		return backoff.Next(last.stay, minStay, maxStay)
	}
	return minStay
}
