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
	turns         wait.Locks
	replicaStates map[name.ID]journal.ReplicaState // guarded by the world's lock
}

func (c *fakeData) ReplicaState(id name.ID) (replicaState journal.ReplicaState) {
	c.locked(func() { replicaState = c.replicaStates[id] })
	return replicaState
}

// commit changes a replica state durably. A crash may come on either side of the write.
func (c *fakeData) commit(ctx context.Context, i *catalog.Instance, change func(*journal.ReplicaState)) error {
	d := c.diceFor("custody" + string(i.Name))
	sleep(c.alive, d.moment())
	var replicaState journal.ReplicaState
	c.locked(func() {
		replicaState = c.replicaStates[i.ID]
		replicaState.ID, replicaState.Instance = i.ID, i.Name
		change(&replicaState)
		c.replicaStates[i.ID] = replicaState
	})
	err := errors.Join(c.journal.Append(journal.Entry{ReplicaState: &replicaState}), c.journal.Flush(ctx))
	sleep(c.alive, d.moment())
	return err
}

func (c *fakeData) SendAhead(ctx context.Context, r catalog.Resolved) error {
	return c.call(ctx, toBucket, "ahead", func() error { return c.bucket[r.ID].claim(c.replicaStates[r.ID].Epoch) })
}

func (c *fakeData) Send(ctx context.Context, r catalog.Resolved) error {
	defer c.turns.Lock(r.ID)()
	instanceState, _ := c.supervisor.InstanceRollout(r.ID)
	c.locked(func() { c.judgeSending(c.machine, r, instanceState) })
	return c.upload(ctx, r.ID, instanceState.PendingDataVersion())
}

func (c *fakeData) Bind(ctx context.Context, i *catalog.Instance, to name.ID) error {
	return c.commit(ctx, i, func(replicaState *journal.ReplicaState) { replicaState.Bound = to })
}

func (c *fakeData) Depart(_ context.Context, i *catalog.Instance) error {
	defer c.turns.Lock(i.ID)()
	c.locked(func() {
		dir, replicaState := c.dirs[i.ID], c.replicaStates[i.ID]
		if dir != nil && c.alive.Err() == nil {
			delete(c.dirs, i.ID)
			if replicaState.Bound != 0 || replicaState.Parked {
				c.judgeDeletion(c.machine, i, dir)
			} else {
				c.ledgers[i.ID].aside = append(c.ledgers[i.ID].aside, dir)
				c.reached[setAside]++
			}
		}
		delete(c.replicaStates, i.ID)
	})
	return c.journal.Append(journal.Entry{ReplicaState: &journal.ReplicaState{ID: i.ID}})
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
	return c.commit(ctx, r.Instance, func(replicaState *journal.ReplicaState) { replicaState.Epoch, replicaState.Parked = r.Epoch, inBucket })
}

func (c *fakeData) Fetch(ctx context.Context, r catalog.Resolved) error {
	defer c.turns.Lock(r.ID)()
	if !c.ReplicaState(r.ID).Parked {
		return nil
	}
	if err := c.download(ctx, r.ID); err != nil {
		return err
	}
	return c.commit(ctx, r.Instance, func(replicaState *journal.ReplicaState) { replicaState.Parked = false })
}

func (c *fakeData) Use(ctx context.Context, r catalog.Resolved, _ name.ID) (release func(), _ error) {
	err := c.Fetch(ctx, r)
	if err == nil && r.Release.Manifest.Data.Replicate && c.ReplicaState(r.ID).ID == 0 {
		err = c.commit(ctx, r.Instance, func(*journal.ReplicaState) {})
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
