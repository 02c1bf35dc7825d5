package datadir

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// handle is the in-memory state of an instance whose data is in use. Apart from launches, only one
// background task or one caller works on the directory at a time, and callers take priority.
type handle struct {
	id      name.ID
	dirLock lock // held by the caller that has the directory to itself; see lockDir
	// local and remote guard the node's and the bucket's repo. A writer takes the lock
	// before it opens the repo. Whoever needs both takes local first.
	local, remote lock
	aside         lock // held while a directory that was set aside is uploaded
	isDeleted     bool // all of the instance's data has been deleted; guarded by remote

	// Records.mu guards the remaining fields.
	r         catalog.Resolved    // from the launch with the latest release, or from a caller that knows the release
	pins      int                 // callers that need the handle to stay in the table
	callers   int                 // callers that hold dirLock or wait for it
	users     []*catalog.Resolved // the launches that use the directory
	needsSync bool                // once unused, the directory is to be copied, and parked if that is due
	task      *task               // nil if none
	session   *walstream.Session  // nil if none

	// These fields are for a [Barrier].
	usedFrom    time.Time             // when the directory last came into use
	isNewLaunch bool                  // a launch has begun since [Scheduler.prepareForLaunch]
	asCopied    walstream.Fingerprint // of the directory at usedFrom, if the bucket had all of it; zero once a session begins
}

// isInUse reports whether any launch uses the directory. The caller holds Records.mu.
func (h *handle) isInUse() bool { return len(h.users) > 0 }

// needsStream reports whether any launch replicates. While two releases overlap, the
// earlier one's responses may be waiting for the bucket. The caller holds Records.mu.
func (h *handle) needsStream() bool {
	return slices.ContainsFunc(h.users, func(r *catalog.Resolved) bool { return replicates(*r) })
}

// task is an instance's background task: streaming while the instance runs, or
// copying and parking after it has stopped.
type task struct {
	streams     bool
	stop, hurry context.CancelFunc // hurry stops the task and also cuts its cleanup short
	done        chan struct{}
}

func (c *task) interrupt() {
	if c != nil {
		c.hurry()
	}
}

// lock is a mutex whose wait ends with a context.
type lock chan struct{}

func (l lock) lock(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l lock) unlock() { <-l }

func (rs *Records) resolvedOf(h *handle) catalog.Resolved {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return h.r
}

// AwaitCopy waits until the copy that follows an instance's last launch has
// been attempted, the instance runs again, or ctx ends.
func (rs *Records) AwaitCopy(ctx context.Context, id name.ID) {
	for ctx.Err() == nil {
		rs.mu.Lock()
		var running *task
		if h := rs.handles[id]; h != nil && !h.isInUse() {
			running = h.task
		}
		rs.mu.Unlock()
		if running == nil {
			return
		}
		select {
		case <-running.done:
		case <-ctx.Done():
		}
	}
}

func (rs *Records) isInUse(h *handle) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return h.isInUse()
}

// awaitSync waits briefly for an instance's stream to sync up to a time that has just passed.
func (rs *Records) awaitSync(ctx context.Context, id name.ID, at time.Time) {
	const timeout, poll = 5 * time.Second, 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rs.AwaitCopy(ctx, id)
	for asked := false; ctx.Err() == nil; time.Sleep(poll) {
		session, expected := rs.sessionOf(id)
		if !expected || !rs.Status(id).SafeAt.Before(at) {
			return
		}
		if !asked && session != nil {
			session.SyncSoon()
			asked = true
		}
	}
}

// sessionOf returns an instance's streaming session, or nil. Just after a wake
// a session is expected but does not exist yet.
func (rs *Records) sessionOf(id name.ID) (_ *walstream.Session, expected bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	h := rs.handles[id]
	if h == nil {
		return nil, false
	}
	return h.session, h.session != nil || h.needsStream()
}
