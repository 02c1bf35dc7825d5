package cached

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// repairPause follows each repair, since a repair reads the whole catalog and any node can ask for one.
const repairPause = 2 * time.Second

// Repair has a signing node compare the origin with its copy soon, and undo any difference.
// Nodes that are up to date do not need that, but one that has to list the origin does. It does not block.
func (s *Store) Repair() { wait.Notify(s.repairs) }

func (s *Store) repairWhenDue(ctx context.Context) {
	for again := true; again; again = wait.For(ctx, repairPause) == nil {
		select {
		case <-ctx.Done():
			return
		case <-s.repairs:
		}
		if s.signer.Root.CanSign() == nil && s.repair(ctx) != nil { // The follower reports an origin that fails.
			s.Repair()
		}
	}
}

func (s *Store) repair(ctx context.Context) error {
	if err := s.admit(ctx); err != nil {
		return err
	}
	if ours, err := signatureIn(ctx, s.copy); ours == nil {
		return err
	}
	now, _ := s.current()
	forged, revision, err := s.differences(ctx)
	if err != nil || len(forged) == 0 {
		return err
	}
	if revision != now.delivered {
		return catalog.ErrStale
	}
	var undo []catalog.Write
	for _, e := range slices.DeleteFunc(forged, isSignature) {
		ours, err := s.copy.Get(ctx, e.Key)
		if err != nil {
			return err
		}
		undo = append(undo, ours.Write)
	}
	if _, err := s.commitAfter(ctx, revision, undo, false); err != nil {
		return err
	}
	s.log.Warn("records that no signing node wrote have been taken out of the cluster's catalog: find out who can write to etcd", "records", len(undo))
	return nil
}
