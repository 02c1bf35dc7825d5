package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	leasePoll = 250 * time.Millisecond
	// leaseGrace is how long fenced launches keep running without a lease before they are stopped. Nothing that
	// they send is passed on meanwhile. A node that has just started needs this time to get its lease.
	leaseGrace = 2 * time.Second
	// minLeaseAge is how long a node must have had its lease before it takes over from
	// other nodes. When etcd comes back after an outage, every lease has lapsed, and the
	// first node to reconnect must not take every instance.
	minLeaseAge = 2 * time.Second
	// If instances cannot be taken over at once, they are tried again after a pause
	// that doubles up to maxTakeOverPause.
	maxTakeOverPause = 30 * time.Second
	// takeOverBatch is how many groups change owner in one commit.
	takeOverBatch = 500
)

// watchLeases does both sides of failover. While this node has no lease, it has the supervisor stop the
// fenced launches. While it has one, it takes over from nodes that have lost theirs.
func (s *Service) watchLeases(ctx context.Context) {
	lapses := make(chan struct{}, 1)
	var taking sync.WaitGroup
	defer taking.Wait()
	taking.Go(func() { s.takeOverWhenDue(ctx, lapses) })

	leased := false
	since := time.Now()
	leaseLost := false
	for {
		if now := s.cfg.Cluster.Leased(); now != leased {
			leased, since = now, time.Now()
			s.changes.Notify()
		}
		if now := !leased && time.Since(since) >= leaseGrace; now != leaseLost {
			leaseLost = now
			s.cfg.Node().Supervisor.SetLeaseLost(leaseLost)
		}
		mayTakeOver := leased && time.Since(since) >= minLeaseAge
		if mayTakeOver {
			wait.Notify(lapses)
		}
		var poll <-chan time.Time
		if !leaseLost && !mayTakeOver {
			poll = time.After(leasePoll)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.cfg.Cluster.Changed():
		case <-poll:
		}
	}
}

func (s *Service) takeOverWhenDue(ctx context.Context, lapses <-chan struct{}) {
	if s.cfg.Catalog.IsWorker(s.cfg.Cluster.Self()) { // Only a signing node may change the owner of another node's instances.
		return
	}
	var again <-chan time.Time
	for pause := leasePoll; ; pause = backoff.Next(pause, leasePoll, maxTakeOverPause) {
		select {
		case <-ctx.Done():
			return
		case <-lapses:
			pause = leasePoll
		case <-again:
		}
		again = nil
		for _, m := range s.cfg.Cluster.Members() {
			if m.Live || m.ID == s.cfg.Cluster.Self() || s.cfg.Catalog.Owned(m.ID) == 0 {
				continue
			}
			again = time.After(pause)
			if err := s.takeOver(ctx, m.ID); err != nil && ctx.Err() == nil && pause == leasePoll {
				s.cfg.Log.Warn("instances of a lost node could not be taken over", "node", m.Name, "error", err)
			}
		}
	}
}

// takeOver gives the fenced groups of a node that has lost its lease to other nodes. Every live node tries
// this, and the first commit wins. The commit succeeds only if the lost node still has no lease at that
// revision.
func (s *Service) takeOver(ctx context.Context, lost name.ID) error {
	groups := slices.DeleteFunc(s.Groups(lost), func(g Group) bool {
		return slices.ContainsFunc(g, func(r catalog.Resolved) bool { return !failsOver(r.Release) })
	})
	if len(groups) == 0 || !s.cfg.Cluster.Leased() {
		return nil
	}
	if lapsed, err := s.cfg.Cluster.Lapsed(ctx, lost); err != nil || !lapsed {
		return err
	}
	var unplaced error
	for batch := range slices.Chunk(groups, takeOverBatch) {
		err := s.cfg.Catalog.Update(s.cfg.Cluster.WhileLapsed(ctx, lost), func(tx *catalog.Tx) error {
			// Read the records inside the update. An owner that unfences a record after this read must confirm
			// its lease before it acts unfenced, and the commit fails if it has a lease.
			fenced, err := s.fencedOf(ctx, batch)
			unplaced = s.reassignAll(tx, lost, fenced)
			return err
		})
		if errors.Is(err, catalog.ErrLive) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return unplaced
}

// fencedOf returns the groups that may fail over: no instance has changed owner
// since the group was read, and every transfer record is fenced.
func (s *Service) fencedOf(ctx context.Context, groups []Group) ([]Group, error) {
	fenced := make([]Group, len(groups))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(workers)
	for n, group := range groups {
		reads.Go(func() error {
			for _, r := range group {
				if now, _ := s.cfg.Catalog.Resolve(r.Name); s.isOutdated(r) || !failsOver(now.Release) {
					return nil
				}
				if record, _, err := s.readRecord(ctx, r.Instance); err != nil || record == nil || !record.Fenced {
					return err
				}
			}
			fenced[n] = group
			return nil
		})
	}
	err := reads.Wait()
	return slices.DeleteFunc(fenced, func(g Group) bool { return g == nil }), err
}

// reassignAll gives each group to the node that suits it best. If a group fits no node, it returns the reason.
func (s *Service) reassignAll(tx *catalog.Tx, from name.ID, groups []Group) (unplaced error) {
	nodes := s.successorsOf(from)
	for _, group := range groups {
		to, err := nodes.Place(group.Demands()...)
		if err != nil {
			unplaced = cmp.Or(unplaced, fmt.Errorf("%s: %w", group[0].Name, err))
			continue
		}
		for _, r := range group {
			s.reassign(tx, r.Name, to)
		}
	}
	return unplaced
}

// Abandon gives every instance of a node that is lost for good to other nodes, whether
// it is fenced or not. It also forgets the data that the node kept for removed
// instances. Call it inside the catalog update that removes the node.
func (s *Service) Abandon(tx *catalog.Tx, node name.ID) error {
	for _, app := range s.cfg.Catalog.Apps() {
		for _, l := range s.cfg.Catalog.Tombstones(app) {
			switch self := s.cfg.Cluster.Self(); {
			case l.Node != node:
			case l.Delete && self != node: // The bucket may still have the data, so this node takes over its deletion.
				l.Node, l.Epoch = self, l.Epoch+1
				tx.PutTombstone(l)
			default:
				tx.DeleteTombstone(l)
			}
		}
	}
	return s.reassignAll(tx, node, s.Groups(node))
}
