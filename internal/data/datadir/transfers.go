package datadir

import (
	"context"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Transfers handles data that arrives on the node or leaves it. Between nodes, data travels
// through the bucket.
type Transfers struct {
	records   *Records
	repos     *repos
	syncer    *syncer
	scheduler *Scheduler
	workspace *workspace.Workspace
}

// SendAhead copies most of a directory to the bucket while it is still in use,
// so that [Transfers.Send] is quick.
func (t *Transfers) SendAhead(ctx context.Context, r catalog.Resolved) error {
	h, unpin := t.scheduler.pin(r)
	defer unpin()
	if t.records.CopyState(r.ID).Parked || !t.records.IsOnNode(r.Instance) {
		return nil
	}
	t.records.note(r.Instance, func(*record) {})
	if err := t.repos.sendSnapshots(ctx, h, r); err != nil || !t.records.isInUse(h) {
		return err
	}
	return t.repos.withRemote(ctx, h, r, func(repo *snapshot.Repo) error {
		_, err := repo.Take(ctx, snapshot.CopyRequest{Dir: t.records.dir(r.Instance), Kind: snapshot.Ahead})
		return err
	})
}

// Send copies an unused directory and its snapshots to the bucket, and reads them back.
func (t *Transfers) Send(ctx context.Context, r catalog.Resolved) error {
	h, unlock, err := t.scheduler.lockDir(ctx, r)
	if err != nil {
		return err
	}
	defer unlock()
	if t.records.CopyState(r.ID).Parked {
		return nil
	}
	// The next node must not take a lost or an older directory for the instance's data.
	if err := t.syncer.ensureLocal(ctx, h, r); err != nil || !t.records.IsOnNode(r.Instance) {
		return err
	}
	if err := t.syncer.copyWhole(ctx, h, r, true); err != nil {
		return err
	}
	return t.repos.sendSnapshots(ctx, h, r)
}

// Bind records durably that an instance whose data has been sent is going to
// another node, and will not run here again.
func (t *Transfers) Bind(ctx context.Context, i *catalog.Instance, to name.ID) error {
	h, unpin := t.scheduler.pin(catalog.Resolved{Instance: i})
	defer unpin()
	if err := h.remote.lock(ctx); err != nil { // No deletion may be under way when the next owner begins.
		return err
	}
	defer h.remote.unlock()
	return t.records.commit(ctx, i, func(rec *record) { rec.MovingTo = to })
}

// Depart forgets an instance that another node now owns. A directory that was sent is deleted. Any
// other directory may have writes that exist nowhere else, and is set aside.
func (t *Transfers) Depart(ctx context.Context, i *catalog.Instance) error {
	r := catalog.Resolved{Instance: i}
	h, unlock, err := t.scheduler.lockDir(ctx, r)
	if err != nil {
		return err
	}
	defer unlock()
	t.scheduler.change(h, func() { h.needsSync = false })
	switch copyState := t.records.CopyState(i.ID); {
	case !t.records.IsOnNode(i):
	case copyState.MovingTo != 0 || copyState.Parked:
		err = dropDir(ctx, t.workspace, r)
	default:
		err = t.records.setAside(i, origin{State: copyState, TakenOver: true})
	}
	if err != nil {
		return err
	}
	return t.records.forgetRecord(i.ID)
}

// Claim fences off an arriving instance's earlier writers in the bucket, and
// returns the data version of the latest copy, if there is a copy.
func (t *Transfers) Claim(ctx context.Context, r catalog.Resolved) (_ rollout.DataVersion, found bool, _ error) {
	repo, err := snapshot.Open(ctx, t.repos.remote, r.ID)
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
func (t *Transfers) Arrive(ctx context.Context, r catalog.Resolved, inBucket bool) error {
	return t.records.commit(ctx, r.Instance, func(rec *record) {
		rec.markReplaced()
		rec.AsArrived = true
		rec.Epoch = r.Epoch
		rec.Parked = inBucket
		rec.IdleFrom = time.Now().UTC()
		rec.Bucket = t.records.Bucket()
	})
}

// Fetch restores a parked instance's data without starting a launch.
func (t *Transfers) Fetch(ctx context.Context, r catalog.Resolved) error {
	h, unlock, err := t.scheduler.lockDir(ctx, r)
	if err != nil {
		return err
	}
	defer unlock()
	return t.syncer.ensureLocal(ctx, h, r)
}

// Forget deletes all the data of an instance that has been removed: its directory, any that were set aside, and every copy.
func (t *Transfers) Forget(ctx context.Context, l catalog.Tombstone) error {
	h, unlock, err := t.scheduler.lockDir(ctx, catalog.Resolved{Instance: &catalog.Instance{Name: l.Instance, ID: l.ID}})
	if err != nil {
		return err
	}
	defer unlock()
	t.scheduler.change(h, func() { h.needsSync = false })
	if err := t.workspace.DeleteData(l.Instance, l.ID); err != nil {
		return err
	}
	t.records.setContents(l.ID, journal.NoFiles)
	for _, writing := range []lock{h.aside, h.local, h.remote} { // An upload that is under way would outlast the deletion.
		if err := writing.lock(ctx); err != nil {
			return err
		}
		defer writing.unlock()
	}
	h.isDeleted = true
	if err := snapshot.Delete(ctx, t.repos.local, l.ID); err != nil || t.records.CopyState(l.ID).ID == 0 && l.Epoch == 0 {
		return err
	}
	if err := errors.Join(snapshot.Delete(ctx, t.repos.remote, l.ID), snapshot.DeleteAside(ctx, t.repos.remote, l.ID)); err != nil {
		return err
	}
	return t.records.forgetRecord(l.ID)
}
