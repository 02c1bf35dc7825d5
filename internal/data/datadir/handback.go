package datadir

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Accept replaces an instance's data with what its previous owner offers, and reports whether it did. It does
// so only if nothing has been written since the takeover, so that the replacement can lose nothing.
func (rs *Restorer) Accept(ctx context.Context, r catalog.Resolved, o Offer) (accepted bool, _ error) {
	if r.ID != o.ID || r.Epoch != o.Epoch+1 || !rs.records.isAsArrived(r) {
		return false, nil
	}
	staged, err := rs.stager.Stage(ctx, r, Moment{Snapshot: o.Snapshot})
	if err != nil {
		return false, err
	}
	defer rs.stager.Discard(staged)
	locks, err := rs.groups.Lock(ctx, []catalog.Resolved{r})
	if err != nil {
		return false, err
	}
	defer locks.Unlock()
	if !rs.records.isAsArrived(r) { // Only now can nothing more be written.
		return false, nil
	}
	staged.DataVersion = staged.DataVersion.Either(locks[0].DataVersion())
	if err := rs.Replace(ctx, []Part{{Resolved: r, Staged: staged}}, locks); err != nil {
		return false, err
	}
	rs.records.note(r.Instance, func(*record) {},
		event(r.Instance, lifecycle.Restored, "the node that it was taken over from has handed over its data, before any new write"))
	if rs.records.Status(r.ID).Current {
		if err := rs.repos.dropAside(ctx, r.ID, o.Snapshot); err != nil {
			rs.log.Warn("a snapshot that is no longer needed remains: `torpor data rm` deletes it", "instance", r.Name, "error", err)
		}
	}
	return true, nil
}

// isAsArrived reports whether an instance's data is still exactly what the bucket had when the instance came to this node in r's epoch.
func (rs *Records) isAsArrived(r catalog.Resolved) bool {
	switch c := rs.CopyState(r.ID); {
	case !c.AsArrived || c.Epoch != r.Epoch:
		return false
	case c.Parked:
		return true
	case c.ArrivedAs == 0: // The bucket had nothing.
		return !c.Dirty && c.CopiedAt.IsZero()
	default:
		return c.ArrivedAs == uint64(walstream.FingerprintOf(rs.dir(r.Instance), snapshot.MaxFiles))
	}
}
