package membership

import (
	"maps"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Liveness decides which nodes are lost. A node is lost once it has been seen without a lease for as long as
// it said that it might count on one. That time passes on this node's own clock, so the decision is safe
// however early etcd revokes a lease.
//
// The zero value has not heard from etcd, and counts every node as live. It is safe for concurrent use.
type Liveness struct {
	mu    sync.Mutex
	nodes map[name.ID]observed // nil until etcd has been heard from
}

// observed is a node's lease, and when the node counts as lost if the lease is not held.
type observed struct {
	etcd.LeaseState
	lostAt time.Time
}

// Observe takes note of the leases as etcd shows them. If anything has changed it calls
// changed, at once and again when a node may have become lost.
func (l *Liveness) Observe(leases map[name.ID]etcd.LeaseState, changed func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.nodes
	l.nodes = make(map[name.ID]observed, len(leases))
	states := make(map[name.ID]etcd.LeaseState, len(leases))
	for id, last := range before {
		if !last.isLost() { // Its keys may have vanished, and it must be waited for all the same.
			states[id] = etcd.LeaseState{}
		}
	}
	maps.Copy(states, leases)
	differs := before == nil || len(before) != len(states)
	for id, state := range states {
		last, known := before[id]
		if known && last.LeaseState == state {
			l.nodes[id] = last
			continue
		}
		differs = true
		left := min(max(state.Wait, last.left()), MaxLease)
		l.nodes[id] = observed{LeaseState: state, lostAt: time.Now().Add(left)}
		if !state.Held {
			time.AfterFunc(left, changed)
		}
	}
	if differs {
		changed()
	}
}

// left returns how long the node may yet count on a renewal from this term or an earlier one. A
// later term does not cut that short: during an upgrade, the old process may never hear of it.
func (o observed) left() time.Duration {
	if o.Held {
		return max(o.Wait, time.Until(o.lostAt))
	}
	return time.Until(o.lostAt)
}

func (o observed) isLost() bool { return !o.Held && !time.Now().Before(o.lostAt) }

// Lost reports whether a node is lost. If so, it cannot count on a lease until it begins a term after last.
func (l *Liveness) Lost(node name.ID) (last catalog.Revision, lost bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.nodes[node]
	return seen.Term, l.nodes != nil && seen.isLost()
}

// IsLive reports whether a node is not lost.
func (l *Liveness) IsLive(node name.ID) bool {
	_, lost := l.Lost(node)
	return !lost
}
