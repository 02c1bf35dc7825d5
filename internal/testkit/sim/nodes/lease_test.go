package nodes

import (
	"context"
	"time"

	etcdstore "github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// A silent node is lost after leaseTime: etcd revokes its lease after leaseTTL, and the others then wait.
	leaseTTL  = 2 * time.Second
	leaseWait = 3 * time.Second
	leaseTime = leaseTTL + leaseWait
	// leaseMargin is the last part of the others' wait, which the node does not rely on.
	leaseMargin = leaseWait / 8
)

// fakeMembership is a node's [ownership.Cluster].
type fakeMembership struct {
	*node
	changed chan struct{}

	liveness membership.Liveness
	lease    spell // guarded by the world's lock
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
				Node: n, Live: m.liveness.IsLive(n.ID), Reachable: peer.running != nil && !peer.paused.lasts(),
				Report: membership.Report{FreeMemory: 1 << 30},
			})
		}
	})
	return all
}

func (m *fakeMembership) Lapsed(ctx context.Context, id name.ID) (lapsed bool, err error) {
	err = m.call(ctx, toEtcd, "lapsed", func() error { lapsed = !m.etcd.leases[id].lasts(); return nil })
	return lapsed && !m.liveness.IsLive(id), err
}

func (m *fakeMembership) WhileLapsed(ctx context.Context, id name.ID) context.Context {
	term, lost := m.liveness.Lost(id)
	if !lost {
		term = -1
	}
	return context.WithValue(ctx, lapse{}, lapse{node: id, term: term})
}

// keepLease runs until the node crashes.
func (m *fakeMembership) keepLease() {
	expiry := time.AfterFunc(leaseTime, func() { wait.Notify(m.changed) })
	defer expiry.Stop()
	for again := true; again; again = sleep(m.alive, leaseTTL/3) {
		if until, err := m.renew(); err == nil {
			expiry.Reset(time.Until(until))
		}
	}
}

// renew keeps the promise of [membership.Cluster.Leased]: after a lapse, a new lease
// counts only once the catalog has everything that was committed meanwhile.
func (m *fakeMembership) renew() (until time.Time, _ error) {
	until = time.Now().Add(leaseWait - leaseMargin)
	var revision catalog.Revision
	states := make(map[name.ID]etcdstore.LeaseState)
	err := m.call(m.alive, toEtcd, "lease", func() error {
		own := m.etcd.leases[m.id]
		if !own.lasts() {
			own.term++
		}
		own.cast(leaseTTL)
		m.etcd.leases[m.id], revision = own, m.etcd.revision()
		for id, l := range m.etcd.leases {
			states[id] = etcdstore.LeaseState{Held: l.lasts(), Term: l.term, Wait: leaseWait}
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
	m.liveness.Observe(states, func() { wait.Notify(m.changed) })
	m.locked(func() {
		if !m.lease.lasts() {
			wait.Notify(m.changed)
		}
		m.lease = spell{until}
	})
	return until, nil
}
