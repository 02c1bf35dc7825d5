package nodes

import (
	"context"
	"maps"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	leaseTime = 4 * time.Second
	// leaseMargin is the last part of a lease, which its holder does not rely on.
	leaseMargin = leaseTime / 8
)

// fakeMembership is a node's [ownership.Cluster].
type fakeMembership struct {
	*node
	changed chan struct{}

	// The world's lock guards these.
	lease spell
	live  map[name.ID]bool // nil until etcd has been heard from
}

func (m *fakeMembership) Self() name.ID               { return m.id }
func (m *fakeMembership) NameOf(id name.ID) string    { return string(m.world.machine(id).name) }
func (m *fakeMembership) Changed() <-chan struct{}    { return m.changed }
func (m *fakeMembership) Records() membership.Records { return records{m.node} }

// Leased waits for the end of a pause, as a stopped process notices nothing before that.
func (m *fakeMembership) Leased() (leased bool) {
	m.thaw()
	m.locked(func() { leased = m.lease.lasts() })
	return leased
}

func (m *fakeMembership) Members() (all []membership.Member) {
	nodes := m.catalog.Nodes()
	m.locked(func() {
		for _, n := range nodes {
			peer := m.world.machine(n.ID)
			all = append(all, membership.Member{
				Node: n, Live: m.live == nil || m.live[n.ID], Reachable: peer.running != nil && !peer.paused.lasts(),
				Report: membership.Report{FreeMemory: 1 << 30},
			})
		}
	})
	return all
}

func (m *fakeMembership) Lapsed(ctx context.Context, id name.ID) (lapsed bool, err error) {
	err = m.call(ctx, toEtcd, "lapsed", func() error { lapsed = !m.etcd.leases[id].lasts(); return nil })
	return lapsed, err
}

func (m *fakeMembership) WhileLapsed(ctx context.Context, id name.ID) context.Context {
	return context.WithValue(ctx, lapsedKey{}, id)
}

// keepLease runs until the node crashes.
func (m *fakeMembership) keepLease() {
	expiry := time.AfterFunc(leaseTime, func() { wait.Notify(m.changed) })
	defer expiry.Stop()
	for again := true; again; again = sleep(m.alive, leaseTime/4) {
		if until, err := m.renew(); err == nil {
			expiry.Reset(time.Until(until))
		}
	}
}

// renew keeps the promise of [membership.Cluster.Leased]: after a lapse, a new lease
// counts only once the catalog has everything that was committed meanwhile.
func (m *fakeMembership) renew() (until time.Time, _ error) {
	until = time.Now().Add(leaseTime - leaseMargin)
	var revision catalog.Revision
	live := make(map[name.ID]bool)
	err := m.call(m.alive, toEtcd, "lease", func() error {
		m.etcd.leases[m.id], revision = spell{time.Now().Add(leaseTime)}, m.etcd.revision()
		for id, lease := range m.etcd.leases {
			live[id] = lease.lasts()
		}
		return nil
	})
	if err == nil && !m.Leased() {
		ctx, cancel := context.WithTimeout(m.alive, leaseTime/2)
		defer cancel()
		err = m.catalog.Await(ctx, revision)
	}
	if err != nil {
		return until, err
	}
	m.locked(func() {
		if !m.lease.lasts() || !maps.Equal(live, m.live) {
			wait.Notify(m.changed)
		}
		m.lease, m.live = spell{until}, live
	})
	return until, nil
}
