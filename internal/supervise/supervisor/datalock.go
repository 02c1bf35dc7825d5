package supervisor

import (
	"cmp"
	"context"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// DataLock gives its holder exclusive use of an instance's data directory. Requests wait until it is unlocked.
type DataLock struct {
	instance *instance
	wasAwake bool
}

// LockData drains and stops every launch of an instance, and lets none start until
// [DataLock.Unlock]. [lifecycle.Cause.IsTemporaryStop] must be true of why.
func (s *Supervisor) LockData(ctx context.Context, r catalog.Resolved, why lifecycle.Cause) (*DataLock, error) {
	i := s.pin(r)
	i.mu.Lock()
	taken := i.lockedFor != ""
	lock := &DataLock{instance: i, wasAwake: i.state.Active()}
	i.lockedFor = cmp.Or(i.lockedFor, why)
	i.step(lifecycle.Configured{Config: i.readConfig()})
	gone := i.state.Config.StopFor == lifecycle.ByRemoval
	i.mu.Unlock()
	if taken {
		i.unpin()
		return nil, fault.Conflict.Errorf("the data of %s is being copied, replaced or moved: try again when that has ended", r.Name)
	}
	err := i.order(ctx, lifecycle.OrderStop)
	if gone {
		err = fault.Conflict.Errorf("%s has been moved or removed meanwhile", r.Name)
	}
	if err != nil {
		lock.Unlock()
		return nil, err
	}
	return lock, nil
}

// WasAwake reports whether the instance was awake or waking when its data was locked.
func (lock *DataLock) WasAwake() bool { return lock.wasAwake }

// DataVersion returns which releases have run on the data.
func (lock *DataLock) DataVersion() rollout.DataVersion {
	return lock.instance.observe().State.Facts.DataVersion()
}

// Replace calls swap to put other data in place. next says which releases have run on the new data. While swap
// runs, the journal has a data version that is safe for both the old and the new data, in case the node
// crashes.
func (lock *DataLock) Replace(ctx context.Context, next rollout.DataVersion, swap func() error) error {
	note := func(dataVersion rollout.DataVersion) error {
		lock.instance.send(lifecycle.Replaced{DataVersion: dataVersion})
		return lock.instance.sup.cfg.Journal.Flush(context.WithoutCancel(ctx))
	}
	before := lock.DataVersion()
	err := note(before.Either(next))
	if err == nil {
		err = swap()
	}
	if err != nil {
		_ = note(before) // The journal keeps retrying.
		return err
	}
	return note(next)
}

// Unlock lets the instance run again, and wakes it if it was awake.
func (lock *DataLock) Unlock() {
	i := lock.instance
	defer i.unpin()
	i.mu.Lock()
	defer i.mu.Unlock()
	i.lockedFor = ""
	i.step(lifecycle.Configured{Config: i.readConfig()})
	if lock.wasAwake {
		i.step(lifecycle.Ordered{Order: lifecycle.OrderWake, Cause: lifecycle.ByData})
	}
}
