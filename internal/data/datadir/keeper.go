package datadir

import (
	"context"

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

	// Records.mu guards the remaining fields.
	r         catalog.Resolved   // from the latest launch, or from a caller that knows the release
	pins      int                // callers that need the handle to stay in the table
	callers   int                // callers that hold dirLock or wait for it
	users     int                // launches that use the directory
	needsSync bool               // once unused, the directory is to be copied, and parked if that is due
	task      *task              // nil if none
	session   *walstream.Session // nil if none
}

// needsStream reports whether the instance runs and replicates. The caller holds Records.mu.
func (h *handle) needsStream() bool { return h.users > 0 && replicates(h.r) }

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

// handleOf returns an instance's handle, creating it if need be. The handle lasts
// until reconcile finds it unused. The caller holds Records.mu.
func (s *Service) handleOf(r catalog.Resolved) *handle {
	h := s.handles[r.ID]
	if h == nil {
		h = &handle{id: r.ID, dirLock: make(lock, 1), local: make(lock, 1), remote: make(lock, 1)}
		s.handles[r.ID] = h
	}
	if h.users == 0 && r.Release != nil {
		h.r = r
	}
	return h
}

// pin returns an instance's handle, and keeps it in the table until unpin, so
// that the caller can use the repo locks.
func (s *Service) pin(r catalog.Resolved) (_ *handle, unpin func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.handleOf(r)
	h.pins++
	return h, func() { s.change(h, func() { h.pins-- }) }
}

// lockDir interrupts an instance's background task, and returns the handle once no task or
// other caller is working on the directory. It does not stop launches.
func (s *Service) lockDir(ctx context.Context, r catalog.Resolved) (_ *handle, unlock func(), _ error) {
	h, unpin := s.pin(r)
	s.mu.Lock()
	h.callers++
	ending := h.task
	s.mu.Unlock()
	withdraw := func() { s.change(h, func() { h.callers-- }); unpin() }

	ending.interrupt()
	if ending != nil {
		<-ending.done // An interrupted task ends promptly.
	}
	if err := h.dirLock.lock(ctx); err != nil {
		withdraw()
		return nil, nil, err
	}
	return h, func() { h.dirLock.unlock(); withdraw() }, nil
}

func (s *Service) change(h *handle, do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	s.reconcile(h)
}

// reconcile starts or stops the background task that a handle's state calls for, and
// drops a handle that nothing uses. The caller holds Records.mu.
func (s *Service) reconcile(h *handle) {
	streams := h.needsStream()
	switch {
	case h.task != nil && (h.task.streams && !streams || !h.task.streams && h.users > 0):
		h.task.stop()
	case h.task != nil, h.callers > 0:
	case s.closed:
	case streams:
		s.begin(h, true, s.streamAndWatch)
	case h.users > 0:
	case h.needsSync:
		h.needsSync = false
		s.begin(h, false, s.rest)
	case h.pins == 0:
		delete(s.handles, h.id)
		s.plan(h.id)
	}
}

func (s *Service) begin(h *handle, streams bool, do func(ctx, hurried context.Context, h *handle)) {
	hurried, hurry := context.WithCancel(context.Background())
	ctx, stop := context.WithCancel(hurried)
	c := &task{streams: streams, stop: stop, hurry: hurry, done: make(chan struct{})}
	h.task = c
	s.tasks.Go(func() {
		defer close(c.done)
		do(ctx, hurried, h)
		s.change(h, func() { h.task, h.needsSync = nil, h.needsSync || !streams && ctx.Err() != nil })
		hurry()
	})
}

func (s *Service) resolvedOf(h *handle) catalog.Resolved {
	s.mu.Lock()
	defer s.mu.Unlock()
	return h.r
}

// AwaitCopy waits until the copy that follows an instance's last launch has
// been attempted, the instance runs again, or ctx ends.
func (s *Service) AwaitCopy(ctx context.Context, id name.ID) {
	for ctx.Err() == nil {
		s.mu.Lock()
		var running *task
		if h := s.handles[id]; h != nil && h.users == 0 {
			running = h.task
		}
		s.mu.Unlock()
		if running == nil {
			return
		}
		select {
		case <-running.done:
		case <-ctx.Done():
		}
	}
}
