package ownership

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// Move gives a group that this node owns to another node. Requests wait meanwhile. It
// copies most of the data while the group still runs, stops the group, copies the rest,
// writes the transfer records, and only then changes the catalog.
//
// It returns once the catalog names the new owner. After an error the group is
// still on this node, unless the error says otherwise.
func (s *Service) Move(ctx context.Context, group Group, to name.ID) error {
	for _, r := range group {
		if err := s.cfg.Data.SendAhead(ctx, r); err != nil {
			return fmt.Errorf("copy the data of %s: %w; nothing was moved", r.Name, err)
		}
	}
	dataLocks := make([]*supervisor.DataLock, 0, len(group))
	defer func() {
		for _, dataLock := range dataLocks {
			dataLock.Unlock()
		}
	}()
	for _, r := range group {
		dataLock, err := s.cfg.Node().Supervisor.LockData(ctx, r, lifecycle.ByMove)
		if err != nil {
			return err
		}
		dataLocks = append(dataLocks, dataLock)
	}
	for n, r := range group {
		defer s.records.add(r.ID, r.Name) // If the move fails, the record must be written again, unsealed.
		defer s.writing.Lock(r.ID)()
		s.packed.Store(r.ID, true)
		defer s.packed.Delete(r.ID)
		if err := s.pack(ctx, r, dataLocks[n].WasAwake()); err != nil {
			return fmt.Errorf("send %s: %w; nothing was moved", r.Name, err)
		}
	}

	// From here on the move only goes forward, even across a crash. Once the catalog has been
	// asked to change, this node may be unable to learn whether it did.
	ctx = context.WithoutCancel(ctx)
	var err error
	for _, r := range group {
		defer s.moves.add(r.ID, r.Name)
		err = errors.Join(err, s.cfg.Data.Bind(ctx, r.Instance, to))
		s.setEpoch(r.Instance, noEpoch, func() {})
	}
	if err == nil {
		err = s.commitMove(ctx, to, group...)
	}
	if err != nil {
		return fault.Unavailable.Errorf("%s has been stopped for its move, which is retried until this error is fixed: %w", group[0].Name, err)
	}
	return nil
}

// pack writes the data and the transfer record of an instance whose data is locked.
func (s *Service) pack(ctx context.Context, r catalog.Resolved, wasAwake bool) error {
	if err := s.checkStillOwned(r); err != nil {
		return err
	}
	if err := s.cfg.Data.Send(ctx, r); err != nil {
		return err
	}
	// Describe it only now. Send restores data that was lost, which may leave a migration to run again.
	record := s.describe(r)
	if err := s.checkStillOwned(r); err != nil { // The description of an instance that has left is empty.
		return err
	}
	record.Sealed = true
	record.Awake = wasAwake
	record.Parked = s.cfg.Data.CopyState(r.ID).Parked
	record.Copied = record.Parked || !s.cfg.Data.CopyState(r.ID).CopiedAt.IsZero()
	return s.changeRecord(ctx, r.Instance, func(*transferRecord) *transferRecord { return record })
}

func (s *Service) checkStillOwned(r catalog.Resolved) error {
	if !s.owned.IsCurrent(r.Instance) {
		return fault.Conflict.Errorf("it has been moved or removed meanwhile")
	}
	return nil
}

// commitMove changes the owner in the catalog of instances that are bound for a node. If that node has
// left the cluster meanwhile, the instances come back to this node in a new epoch.
func (s *Service) commitMove(ctx context.Context, to name.ID, group ...catalog.Resolved) error {
	// It must be durable that the instances are bound, or they could run here again after a crash.
	if err := s.cfg.Journal.Flush(ctx); err != nil {
		return err
	}
	return s.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		owner := to
		if s.cfg.Catalog.Node(to) == nil {
			owner = s.cfg.Cluster.Self()
		}
		for _, r := range slices.DeleteFunc(slices.Clone(group), s.isOutdated) {
			s.reassign(tx, r.Name, owner)
		}
		return nil
	})
}

// isOutdated reports whether an instance has been removed, or has changed owner, since r was read.
func (s *Service) isOutdated(r catalog.Resolved) bool {
	return !catalog.Part{Catalog: s.cfg.Catalog}.IsCurrent(r.Instance)
}

func (s *Service) reassign(tx *catalog.Tx, n name.Instance, to name.ID) {
	if r, ok := s.cfg.Catalog.Resolve(n); ok {
		i := *r.Instance
		i.Node, i.Epoch = to, i.Epoch+1
		tx.PutInstance(&i)
	}
}
