package supervisor

import (
	"cmp"
	"context"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// DataLock gives its holder exclusive use of an instance's data directory. Requests wait until it is unlocked.
// So does the clean-up after an instance that is removed or goes to another node, so that the holder cannot
// bring back a directory which that clean-up has dealt with.
type DataLock struct {
	instance  *instance
	wasAwake  bool
	borrowers []catalog.Resolved // the services that mount the directory, and so are stopped too
}

// LockData drains and stops every launch that uses an instance's data, and lets none start until
// [DataLock.Unlock]. [lifecycle.Cause.IsTemporaryStop] must be true of why.
func (s *Supervisor) LockData(ctx context.Context, r catalog.Resolved, why lifecycle.Cause) (*DataLock, error) {
	i := s.pin(r)
	lock := i.lockData(why)
	if lock == nil {
		i.unpin()
		return nil, fault.Conflict.Errorf("the data of %s is being copied, replaced or moved: try again when that has ended", r.Name)
	}
	lock.borrowers = s.cfg.Catalog.Borrowers(r)
	var err error
	for _, borrower := range slices.Backward(lock.borrowers) {
		err = cmp.Or(err, s.orderService(ctx, borrower, lifecycle.OrderStop))
	}
	err = cmp.Or(err, i.order(ctx, lifecycle.OrderStop))
	if err = cmp.Or(i.checkPresent(), err); err != nil {
		lock.Unlock()
		return nil, err
	}
	return lock, nil
}

// lockData returns nil if the data is locked already.
func (i *instance) lockData(why lifecycle.Cause) *DataLock {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.lockedFor != "" {
		return nil
	}
	lock := &DataLock{instance: i, wasAwake: i.state.Active()}
	i.lockedFor, i.unlocked = why, make(chan struct{})
	i.isLocked.Store(true)
	i.step(lifecycle.Configured{Config: i.readConfig()})
	return lock
}

// isLenderLocked reports whether a service has a mount in a data directory that is locked.
func (s *Supervisor) isLenderLocked(r catalog.Resolved) bool {
	return slices.ContainsFunc(r.Release.Manifest.Lenders(), func(need manifest.Need) bool {
		lender, exists := s.cfg.Catalog.Resolve(need.For(r.Name))
		if !exists {
			return false
		}
		i := s.lookup(lender.ID)
		return i != nil && i.isLocked.Load()
	})
}

// checkPresent returns an error if the instance has been removed, or has gone to another node.
func (i *instance) checkPresent() error {
	if r, ok := i.sup.cfg.Catalog.Resolve(i.name); !ok || r.ID != i.id {
		return fault.Conflict.Errorf("%s has been moved or removed meanwhile", i.name)
	}
	return nil
}

// awaitUnlock waits for the present [DataLock] to be released, if there is one.
func (i *instance) awaitUnlock(ctx context.Context) error {
	i.mu.Lock()
	unlocked := i.unlocked
	i.mu.Unlock()
	if unlocked == nil {
		return nil
	}
	select {
	case <-unlocked:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// WasAwake reports whether the instance was awake or waking when its data was locked.
func (lock *DataLock) WasAwake() bool { return lock.wasAwake }

// DataVersion returns which releases have run on the data.
func (lock *DataLock) DataVersion() rollout.DataVersion {
	return lock.instance.observe().State.Facts.DataVersion()
}

// Replace calls swap to put other data in place. next says which releases have run on the new data. While swap
// runs, the journal has a data version that is safe for both the old and the new data, in case the node
// crashes. Replace fails if the instance has left the node since it was locked.
func (lock *DataLock) Replace(ctx context.Context, next rollout.DataVersion, swap func() error) error {
	if err := lock.instance.checkPresent(); err != nil {
		return err
	}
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
	i.isLocked.Store(false)
	for _, borrower := range lock.borrowers {
		live := i.sup.pin(borrower)
		live.reconfigure()
		live.unpin()
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	close(i.unlocked)
	i.lockedFor, i.unlocked = "", nil
	i.step(lifecycle.Configured{Config: i.readConfig()})
	if lock.wasAwake {
		i.step(lifecycle.Ordered{Order: lifecycle.OrderWake, Cause: lifecycle.ByData})
	}
}

// Rewind records durably that an instance's data is about to be replaced by the bucket's copy, which has
// the given version. It needs no [DataLock]: see [lifecycle.Rewound].
func (s *Supervisor) Rewind(ctx context.Context, r catalog.Resolved, to rollout.DataVersion) error {
	i := s.pin(r)
	defer i.unpin()
	if err := i.checkPresent(); err != nil {
		return err
	}
	i.send(lifecycle.Rewound{DataVersion: to})
	if s.HandedOver() { // The event may have been ignored.
		return fault.Unavailable.Errorf("the node is being upgraded")
	}
	return s.cfg.Journal.Flush(ctx)
}
