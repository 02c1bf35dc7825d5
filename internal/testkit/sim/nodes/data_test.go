package nodes

import (
	"context"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// fakeData is a node's [ownership.Data] and [launcher.Data]. It makes the same decisions as package datadir.
type fakeData struct {
	*node
	turns      wait.Locks
	copyStates map[name.ID]journal.CopyState // guarded by the world's lock
}

func (c *fakeData) CopyState(id name.ID) (copyState journal.CopyState) {
	c.locked(func() { copyState = c.copyStates[id] })
	return copyState
}

// commit changes a copy state durably. A crash may come on either side of the write.
func (c *fakeData) commit(ctx context.Context, i *catalog.Instance, change func(*journal.CopyState)) error {
	d := c.diceFor("custody" + string(i.Name))
	sleep(c.alive, d.moment())
	var copyState journal.CopyState
	c.locked(func() {
		copyState = c.copyStates[i.ID]
		copyState.ID, copyState.Instance = i.ID, i.Name
		change(&copyState)
		c.copyStates[i.ID] = copyState
	})
	err := errors.Join(c.journal.Append(journal.Entry{CopyState: &copyState}), c.journal.Flush(ctx))
	sleep(c.alive, d.moment())
	return err
}

func (c *fakeData) SendAhead(ctx context.Context, r catalog.Resolved) error {
	return c.call(ctx, toBucket, "ahead", func() error { return c.bucket[r.ID].claim(c.copyStates[r.ID].Epoch) })
}

func (c *fakeData) Send(ctx context.Context, r catalog.Resolved) error {
	defer c.turns.Lock(r.ID)()
	instanceState, _ := c.supervisor.InstanceRollout(r.ID)
	c.locked(func() { c.judgeSending(c.machine, r, instanceState) })
	return c.upload(ctx, r.ID, instanceState.PendingDataVersion())
}

func (c *fakeData) Bind(ctx context.Context, i *catalog.Instance, to name.ID) error {
	return c.commit(ctx, i, func(copyState *journal.CopyState) { copyState.MovingTo = to })
}

func (c *fakeData) Depart(_ context.Context, i *catalog.Instance) error {
	defer c.turns.Lock(i.ID)()
	c.locked(func() {
		dir, copyState := c.dirs[i.ID], c.copyStates[i.ID]
		if dir != nil && c.alive.Err() == nil {
			delete(c.dirs, i.ID)
			if copyState.MovingTo != 0 || copyState.Parked {
				c.judgeDeletion(c.machine, i, dir)
			} else {
				c.ledgers[i.ID].aside = append(c.ledgers[i.ID].aside, dir)
				c.reached[setAside]++
			}
		}
		delete(c.copyStates, i.ID)
	})
	return c.journal.Append(journal.Entry{CopyState: &journal.CopyState{ID: i.ID}})
}

func (c *fakeData) Claim(ctx context.Context, r catalog.Resolved) (dataVersion rollout.DataVersion, found bool, err error) {
	err = c.call(ctx, toBucket, "claim"+string(r.Name), func() error {
		h := c.bucket[r.ID]
		dataVersion, found = h.dataVersion, !h.taken.IsZero()
		return h.claim(r.Epoch)
	})
	return dataVersion, found, err
}

func (c *fakeData) Arrive(ctx context.Context, r catalog.Resolved, inBucket bool) error {
	instanceState, _ := c.supervisor.InstanceRollout(r.ID)
	c.locked(func() { c.judgeArrival(c.machine, r, instanceState) })
	return c.commit(ctx, r.Instance, func(copyState *journal.CopyState) { copyState.Epoch, copyState.Parked = r.Epoch, inBucket })
}

func (c *fakeData) Fetch(ctx context.Context, r catalog.Resolved) error {
	defer c.turns.Lock(r.ID)()
	if !c.CopyState(r.ID).Parked {
		return nil
	}
	if err := c.download(ctx, r.ID); err != nil {
		return err
	}
	return c.commit(ctx, r.Instance, func(copyState *journal.CopyState) { copyState.Parked = false })
}

func (c *fakeData) Use(ctx context.Context, r catalog.Resolved, _ name.ID) (release func(), _ error) {
	err := c.Fetch(ctx, r)
	if err == nil && r.Release.Manifest.Data.Replicate && c.CopyState(r.ID).ID == 0 {
		err = c.commit(ctx, r.Instance, func(*journal.CopyState) {})
	}
	return func() {}, err
}

// HasData is false, so that releases hold only if their manifests say so.
func (*fakeData) HasData(name.ID) bool { return false }

// Adopt, LookForData and CopyAhead have nothing to do, as nothing is parked by age and no snapshot is taken.
func (*fakeData) Adopt(catalog.Resolved) (release func())     { return func() {} }
func (*fakeData) LookForData(*catalog.Instance)               {}
func (*fakeData) CopyAhead(context.Context, catalog.Resolved) {}

func (*fakeData) Undo(context.Context, catalog.Resolved, name.ID, func()) error {
	return errors.ErrUnsupported
}

// stream keeps the bucket's copy of an instance a little behind, until the node
// crashes. The data version reaches the bucket later than the data does.
func (c *fakeData) stream(i catalog.Instance) {
	var seen, told rollout.DataVersion
	for sleep(c.alive, c.diceFor("stream"+string(i.Name)).upTo(2*time.Second)) {
		instanceState, _ := c.supervisor.InstanceRollout(i.ID)
		if _, held := c.held.Resolve(i.Name); !held {
			seen = rollout.DataVersion{}
			continue
		}
		dataVersion := seen
		seen = instanceState.PendingDataVersion()
		if dataVersion != (rollout.DataVersion{}) && (dataVersion != told || c.isDirty(i.ID)) && c.upload(c.alive, i.ID, dataVersion) == nil {
			told = dataVersion
		}
	}
}

func (c *fakeData) isDirty(id name.ID) (dirty bool) {
	c.locked(func() { dirty = c.dirs[id] != nil && c.dirs[id].changes > c.dirs[id].sent })
	return dirty
}
