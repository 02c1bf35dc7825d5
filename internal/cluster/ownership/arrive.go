package ownership

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// converge brings this node into line with the catalog for one instance. It takes the instance in, finishes
// sending it away, or drops what is left of it. It is safe to repeat after an error or a crash.
func (s *Service) converge(ctx context.Context, id name.ID, n name.Instance) (err error) {
	defer func() {
		if err != nil && ctx.Err() == nil && s.moves.trouble(id) == nil {
			s.cfg.Log.Warn("an instance's move is delayed by an error, and is being retried", "instance", n, "error", err)
		}
	}()
	r, exists := s.cfg.Catalog.Resolve(n)
	exists = exists && r.ID == id
	copyState, mine := s.cfg.Data.CopyState(id), exists && r.Node == s.cfg.Cluster.Self()
	switch {
	case mine && s.Owns(r.Instance), !exists && s.isKeptHere(copyState):
		return nil
	case mine && copyState.MovingTo != 0 && copyState.Epoch == r.Epoch:
		return s.commitMove(ctx, copyState.MovingTo, r)
	}
	if err := s.depart(ctx, &catalog.Instance{Name: n, ID: id}); err != nil || !mine {
		return err
	}
	return s.arrive(ctx, r)
}

// isKeptHere reports whether a copy state belongs to data that this node keeps for a removed instance.
func (s *Service) isKeptHere(c journal.CopyState) bool {
	return slices.ContainsFunc(s.cfg.Catalog.Tombstones(c.Instance.App()), func(l catalog.Tombstone) bool {
		return l.ID == c.ID && l.Node == s.cfg.Cluster.Self() && l.Epoch == c.Epoch
	})
}

// depart stops an instance that this node owned in an earlier epoch, and drops its state.
func (s *Service) depart(ctx context.Context, i *catalog.Instance) error {
	s.setEpoch(i, noEpoch, func() {})
	if err := s.cfg.Node().Supervisor.DropState(ctx, i.ID); err != nil {
		return err
	}
	return s.cfg.Data.Depart(ctx, i)
}

// arrive takes in an instance that the catalog has given to this node, after a move or a failover. It first
// claims the transfer record and the bucket's copy in the new epoch, so that the old owner can write
// neither. It then imports the instance's state and timers, and lets the instance run.
func (s *Service) arrive(ctx context.Context, r catalog.Resolved) error {
	var record transferRecord
	err := s.changeRecord(ctx, r.Instance, func(stored *transferRecord) *transferRecord {
		record = transferRecord{Void: true}
		if stored != nil {
			record = *stored
		}
		return new(record)
	})
	if errors.Is(err, errSuperseded) {
		return nil // The catalog is about to name the newer owner.
	}
	if err != nil {
		return err
	}
	dataVersion, inBucket, err := s.cfg.Data.Claim(ctx, r)
	if err != nil {
		return err
	}
	facts := s.reconcile(r, record, dataVersion, inBucket)
	if !record.Sealed && !s.isFenced(r, facts.InstanceState) {
		if err := s.unfence(ctx, r, record); err != nil {
			return err
		}
	}
	if _, offer, _ := s.cfg.Catalog.Offer(r.Name); offer.Pointer.Serial != record.Serial {
		record.Halt = nil // The channel has been promoted since, which may have lifted the halt.
	}
	if err := s.cfg.Node().Supervisor.ImportState(ctx, r.Instance, facts, record.Halt); err != nil {
		return err
	}
	changes := make([]journal.TimerChange, len(record.Timers))
	for n, t := range record.Timers {
		changes[n] = journal.TimerChange{Instance: r.ID, Timer: t}
	}
	if err := s.cfg.Journal.Append(journal.Entry{Timers: changes}); err != nil {
		return err
	}
	// Once this is written, the node owns the instance, even after a crash.
	if err := s.cfg.Data.Arrive(ctx, r, inBucket || record.Copied || !record.Sealed && record.Facts.DataVersion().Newest() != 0); err != nil {
		return err
	}
	s.open(ctx, r, record)
	return nil
}

// unfence withdraws the lost owner's promise that an instance is fenced. The bucket's data may be from a release without
// failover, and this node would then run such releases without waiting for the record to change.
func (s *Service) unfence(ctx context.Context, r catalog.Resolved, record transferRecord) error {
	record.Fenced = false
	if err := s.changeRecord(ctx, r.Instance, func(*transferRecord) *transferRecord { return new(record) }); err != nil {
		return err
	}
	return s.confirm(ctx, r) // Another node may have read the record while it was still fenced, and be taking over.
}

// reconcile returns the facts for an instance that has arrived. After a move, the transfer
// record is exact. After a failover, the record or the bucket's copy may be the later one,
// so the facts must be safe for the data version of either.
func (s *Service) reconcile(r catalog.Resolved, record transferRecord, dataVersion rollout.DataVersion, inBucket bool) lifecycle.Facts {
	facts := record.Facts
	if record.Sealed || !inBucket {
		return facts
	}
	if !record.Void {
		dataVersion = dataVersion.Either(facts.DataVersion())
	}
	if dataVersion != facts.DataVersion() {
		if s.cfg.Catalog.Release(r.Name.App(), dataVersion.Good.Release) == nil {
			dataVersion.Good = rollout.Version{}
		}
		appState := s.cfg.Node().Supervisor.AppRollout(r.Name.App())
		rollout.Decision{AppRollout: &appState, InstanceState: &facts.InstanceState}.Replace(dataVersion)
	}
	return facts
}

// open lets an instance that has arrived run. After a move, it wakes the instance if that was awake.
// After a failover, it wakes only an app whose deadlines are unknown; any other waits for a request or a timer.
func (s *Service) open(ctx context.Context, r catalog.Resolved, record transferRecord) {
	if record.Sealed && !record.Parked || r.Release.Manifest.ServesKeptFiles() {
		// The instance's status shows the error, and a wake tries again.
		if err := s.cfg.Data.Fetch(ctx, r); err != nil && ctx.Err() == nil {
			s.cfg.Log.Warn("an instance has arrived without its data", "instance", r.Name, "error", err)
		}
	}
	s.opening.Store(r.ID, nil)
	defer s.changes.Notify()
	defer s.opening.Delete(r.ID)
	s.setEpoch(r.Instance, r.Epoch, func() { s.cfg.Node().Timers.Adopt(r, record.Timers) })
	s.records.add(r.ID, r.Name)
	s.moves.add(r.ID, r.Name) // The catalog may have given the instance to yet another node meanwhile.

	from := "another node"
	if writer := s.cfg.Catalog.Node(record.Writer); writer != nil {
		from = string(writer.Name)
	}
	if record.Sealed {
		s.announce(r.Instance, lifecycle.ByMove, fmt.Sprintf("came from %s", from))
	} else {
		s.announce(r.Instance, lifecycle.ByLease, fmt.Sprintf("was taken over from %s, with its data as the bucket has it", from))
	}
	if (record.Awake || record.Facts.DeadlinesUnknown) && !r.Stopped {
		s.cfg.Node().Supervisor.Wake(r, lifecycle.ByMove)
	}
}
