package releases

import (
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// fileLocks keeps an app's files from being deleted while a deploy adds to them or a backup reads them.
// Each of these can take minutes, so a conflicting request is refused and not queued.
type fileLocks struct {
	mu       sync.Mutex
	shipping map[name.App]int
	deleting map[name.App]bool
}

// LockFilesForShipping takes a shared lock on an app's files. It fails while they are being deleted.
func (c *Controller) LockFilesForShipping(app name.App) (unlock func(), err error) {
	l := &c.files
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deleting[app] {
		return nil, errBeingRemoved(app)
	}
	if l.shipping == nil {
		l.shipping = make(map[name.App]int)
	}
	l.shipping[app]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.shipping[app]--
		if l.shipping[app] == 0 {
			delete(l.shipping, app)
		}
	}, nil
}

// LockFilesForDeleting takes an exclusive lock on an app's files. It fails while any other lock is held.
func (c *Controller) LockFilesForDeleting(app name.App) (unlock func(), err error) {
	l := &c.files
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.deleting[app]:
		return nil, errBeingRemoved(app)
	case l.shipping[app] > 0:
		return nil, fault.Conflict.Errorf("%s is being deployed or backed up: try again when that has ended", app)
	case l.deleting == nil:
		l.deleting = make(map[name.App]bool)
	}
	l.deleting[app] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.deleting, app)
	}, nil
}

func errBeingRemoved(app name.App) error {
	return fault.Conflict.Errorf("%s is being removed: try again when that has ended", app)
}
