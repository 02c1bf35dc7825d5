package datadir

import (
	"context"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// SendAhead copies most of a directory to the bucket while it is still in use,
// so that [Transfers.Send] is quick.
func (s *Service) SendAhead(ctx context.Context, r catalog.Resolved) error {
	h, unpin := s.pin(r)
	defer unpin()
	if s.ReplicaState(r.ID).Parked || !s.IsOnNode(r.Instance) {
		return nil
	}
	s.note(r.Instance, func(*record) {})
	if err := s.sendSnapshots(ctx, h, r); err != nil || !s.isInUse(h) {
		return err
	}
	return s.withRemote(ctx, h, r, func(repo *snapshot.Repo) error {
		_, err := repo.Take(ctx, snapshot.CopyRequest{Dir: s.dir(r.Instance), Kind: snapshot.Ahead})
		return err
	})
}

func (s *Service) isInUse(h *handle) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return h.users > 0
}

// Send copies an unused directory and its snapshots to the bucket, and reads them back.
func (s *Service) Send(ctx context.Context, r catalog.Resolved) error {
	h, unlock, err := s.lockDir(ctx, r)
	if err != nil {
		return err
	}
	defer unlock()
	if s.ReplicaState(r.ID).Parked {
		return nil
	}
	// The next node must not take a lost or an older directory for the instance's data.
	if err := s.ensureLocal(ctx, h, r); err != nil || !s.IsOnNode(r.Instance) {
		return err
	}
	if err := s.copyWhole(ctx, h, r, true); err != nil {
		return err
	}
	return s.sendSnapshots(ctx, h, r)
}

// Bind records durably that an instance whose data has been sent is going to
// another node, and will not run here again.
func (s *Service) Bind(ctx context.Context, i *catalog.Instance, to name.ID) error {
	return s.commit(ctx, i, func(rec *record) { rec.Bound = to })
}

// Depart forgets an instance that another node now owns. A directory that was sent is deleted. Any
// other directory may have writes that exist nowhere else, and is set aside.
func (s *Service) Depart(ctx context.Context, i *catalog.Instance) error {
	r := catalog.Resolved{Instance: i}
	h, unlock, err := s.lockDir(ctx, r)
	if err != nil {
		return err
	}
	defer unlock()
	s.change(h, func() { h.needsSync = false })
	var events []journal.Event
	switch replicaState := s.ReplicaState(i.ID); {
	case !s.IsOnNode(i):
	case replicaState.Bound != 0 || replicaState.Parked:
		err = s.dropDir(ctx, r)
	default:
		var dir string
		if dir, err = s.cfg.Workspace.SetAside(i, replicaState.Epoch); err == nil {
			events = append(events, event(i, lifecycle.SetAside, fmt.Sprintf("another node has taken it over; the data that it had here is in %s", dir)))
		}
	}
	if err != nil {
		return err
	}
	return s.forgetRecord(i.ID, events...)
}

// Claim fences off an arriving instance's earlier writers in the bucket, and
// returns the data version of the latest copy, if there is a copy.
func (s *Service) Claim(ctx context.Context, r catalog.Resolved) (_ rollout.DataVersion, found bool, _ error) {
	repo, err := snapshot.Open(ctx, s.cfg.Bucket, r.ID)
	if err == nil {
		err = repo.Claim(ctx, r.Epoch)
	}
	if err != nil {
		return rollout.DataVersion{}, false, err
	}
	if point := repo.PointAt(time.Time{}); !point.IsEmpty() {
		return point.DataVersion(), true, nil
	}
	return rollout.DataVersion{}, false, nil
}

// Arrive records durably that this node owns the data of an instance that it has claimed.
func (s *Service) Arrive(ctx context.Context, r catalog.Resolved, inBucket bool) error {
	return s.commit(ctx, r.Instance, func(rec *record) {
		rec.Epoch = r.Epoch
		rec.Parked = inBucket
		rec.IdleFrom = time.Now().UTC()
		rec.Bucket = s.Bucket()
	})
}

// Fetch restores a parked instance's data without starting a launch.
func (s *Service) Fetch(ctx context.Context, r catalog.Resolved) error {
	h, unlock, err := s.lockDir(ctx, r)
	if err != nil {
		return err
	}
	defer unlock()
	return s.ensureLocal(ctx, h, r)
}
