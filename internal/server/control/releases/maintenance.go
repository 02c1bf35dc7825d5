package releases

import (
	"errors"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// maintenanceLock lets one backup or key rotation run at a time.
type maintenanceLock struct {
	mu       sync.Mutex // guards the fields below
	busy     bool
	deferred []*catalog.Release // releases that were pruned while the lock was held; a backup may be reading their files
}

// LockForMaintenance allows one backup or key rotation at a time. Until end is called, pruned
// releases keep their files.
func (c *Controller) LockForMaintenance() (end func(), _ error) {
	u := &c.maintenance
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.busy {
		return nil, fault.Conflict.Errorf("a backup or a rotation of keys is under way: try again when that has ended")
	}
	u.busy = true
	return func() {
		u.mu.Lock()
		pruned := u.deferred
		u.busy, u.deferred = false, nil
		u.mu.Unlock()
		if err := c.removeReleases(pruned); err != nil {
			c.cfg.Log.Warn("old releases could not be pruned", "error", err)
		}
	}, nil
}

// removeReleases deletes the files of releases that have left the catalog. During a backup it leaves that
// until the backup ends. After a crash, the files are deleted at the node's next start.
func (c *Controller) removeReleases(pruned []*catalog.Release) (err error) {
	u := &c.maintenance
	u.mu.Lock()
	if u.busy {
		u.deferred, pruned = append(u.deferred, pruned...), nil
	}
	u.mu.Unlock()
	for _, r := range pruned {
		err = errors.Join(err, c.cfg.Files.RemoveRelease(r))
	}
	return err
}
