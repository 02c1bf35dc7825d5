package access

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// maxClients is the size of one generation of remembered clients. A forgotten client is
// among those silent the longest, and starts again with a whole burst.
const maxClients = 100_000

// rates has a token bucket for each client of each instance. A bucket is stored
// as a single time: when it will be full again.
type rates struct {
	start time.Time
	seed  maphash.Seed

	mu     sync.Mutex // guards fullAt
	fullAt recent[uint64, time.Duration]
}

// bucket identifies a token bucket. It includes the rate, so that changing the rate starts new buckets.
type bucket struct {
	instance name.Instance
	client   netip.Addr
	rate     manifest.Rate
}

func newRates() *rates {
	return &rates{start: time.Now(), seed: maphash.MakeSeed(), fullAt: recent[uint64, time.Duration]{generation: maxClients}}
}

// spend takes a token and returns zero, or returns how long it is until a token is available.
func (r *rates) spend(instance name.Instance, client netip.Addr, rate manifest.Rate) time.Duration {
	key := maphash.Comparable(r.seed, bucket{instance, client, rate})
	refill := time.Duration(float64(time.Second) / rate.PerSecond)

	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Since(r.start)
	fullAt, _ := r.fullAt.get(key)
	debt := max(fullAt-now, 0)
	wait := max(debt-time.Duration(rate.Burst-1)*refill, 0)
	if wait == 0 {
		debt += refill
	}
	r.fullAt.put(key, now+debt)
	return wait
}
